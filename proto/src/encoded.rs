//! What a server answers the public ListMessages with, so that it need not decode what the store has encoded.

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut, Bytes},
    encoding::{self, DecodeContext, WireType},
};

use crate::v1::{self, ListMessagesResponse};

/// The number of `messages` in a [`ListMessagesResponse`].
const MESSAGES: u32 = 1;

/// On the wire it is one [`ListMessagesResponse`], since two encoded messages in a row are read as their merger.
#[derive(Debug)]
pub struct EncodedPage {
    /// From [`encode_messages`](Self::encode_messages).
    pub messages: Bytes,
    pub rest: ListMessagesResponse,
}

impl EncodedPage {
    /// A response that has only these messages.
    pub fn encode_messages(messages: impl Iterator<Item = v1::Message>) -> Bytes {
        let mut encoded = Vec::new();
        messages.for_each(|message| encoding::message::encode(MESSAGES, &message, &mut encoded));
        encoded.into()
    }
}

impl Message for EncodedPage {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.messages);
        self.rest.encode_raw(buffer);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.rest.merge_field(tag, wire_type, buffer, context)
    }

    fn encoded_len(&self) -> usize {
        self.messages.len() + self.rest.encoded_len()
    }

    fn clear(&mut self) {
        self.messages.clear();
        self.rest.clear();
    }
}

impl TryFrom<EncodedPage> for ListMessagesResponse {
    type Error = DecodeError;

    fn try_from(EncodedPage { messages, mut rest }: EncodedPage) -> Result<Self, DecodeError> {
        rest.merge(&*messages).map(|()| rest)
    }
}
