//! Protobuf for gRPC, with the same bytes as tonic's own codec.
//!
//! That one gives each direction of a call 8 KiB, which is most of what an idle watcher costs, and takes each byte
//! through a buffer that is slower than a slice.

use std::marker::PhantomData;

use prost::{
    Message,
    bytes::{Buf, BufMut},
};
use tonic::{
    Status,
    codec::{self, BufferSettings, DecodeBuf, EncodeBuf},
};

const FIRST_BYTES: usize = 512;
/// A stream's messages that are ready together go out together, up to this.
const BATCH_BYTES: usize = 32 << 10;
/// A larger message is not worth holding twice.
const MAX_COPY_BYTES: usize = 4 << 20;

/// Sends `Out` and receives `In`.
pub(crate) struct Codec<Out, In>(PhantomData<fn(Out) -> In>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> codec::Codec for Codec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Message, In> codec::Encoder for Codec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, item: Out, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        let length = item.encoded_len();
        buffer.reserve(length);
        if length > MAX_COPY_BYTES {
            return item.encode(buffer).map_err(|error| Status::internal(error.to_string()));
        }
        let mut bytes = Vec::with_capacity(length);
        item.encode_raw(&mut bytes);
        buffer.put_slice(&bytes);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(FIRST_BYTES, BATCH_BYTES)
    }
}

impl<Out, In: Message + Default> codec::Decoder for Codec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        In::decode(&*bytes).map(Some).map_err(|error| Status::internal(error.to_string()))
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(FIRST_BYTES, BATCH_BYTES)
    }
}
