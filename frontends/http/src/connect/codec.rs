//! Between the bodies of Connect and those of gRPC. Pure.

use afterword_kit::{Error, Result};
use bytes::{Buf, Bytes};
use prost::Message;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor};
use serde_path_to_error::{Path, Segment};
use tonic::{
    Status,
    codec::{DecodeBuf, Decoder},
};

use crate::body;

pub(super) const END_OF_STREAM: u8 = 2;

#[derive(Clone, Copy)]
pub(super) struct Codec {
    pub(super) is_json: bool,
    /// Each message has its flags and its length before it, as in gRPC.
    pub(super) is_enveloped: bool,
}

impl Codec {
    /// Any other type is taken for JSON, since `curl -d` calls that a form.
    pub(super) fn of(media_type: &str) -> Self {
        Self {
            is_json: !matches!(media_type, "application/proto" | "application/connect+proto"),
            is_enveloped: media_type.starts_with("application/connect+"),
        }
    }

    pub(super) fn media_type(self) -> &'static str {
        match (self.is_json, self.is_enveloped) {
            (true, false) => "application/json",
            (true, true) => "application/connect+json",
            (false, false) => "application/proto",
            (false, true) => "application/connect+proto",
        }
    }

    pub(super) fn to_grpc(
        self,
        input: &MessageDescriptor,
        mut body: Bytes,
        max_bytes: usize,
    ) -> Result<Bytes> {
        let frame = |message: &[u8]| match self.is_json {
            true => Ok(envelope(0, &parse(input, message, max_bytes)?.encode_to_vec())),
            false => Ok::<_, Error>(envelope(0, message)),
        };
        if !self.is_enveloped {
            return frame(&body).map(Bytes::from);
        }
        let mut frames = Vec::new();
        while !body.is_empty() {
            match (body.try_get_u8(), body.try_get_u32()) {
                (Ok(0), Ok(length)) if length as usize <= body.len() => {
                    frames.extend(frame(&body.split_to(length as usize))?)
                }
                _ => {
                    return Err(Error::invalid(
                        "body",
                        "is not in Connect's envelopes; send plain JSON as application/json",
                    ));
                }
            }
        }
        Ok(frames.into())
    }

    pub(super) fn to_client(
        self,
        output: MessageDescriptor,
        message: Bytes,
    ) -> Result<Bytes, Status> {
        if !self.is_json {
            return Ok(message);
        }
        let message = DynamicMessage::decode(output, message)
            .map_err(|error| Status::internal(error.to_string()))?;
        serde_json::to_vec(&message)
            .map(Bytes::from)
            .map_err(|error| Status::internal(error.to_string()))
    }
}

/// An empty body is an empty request.
fn parse(input: &MessageDescriptor, json: &[u8], max_bytes: usize) -> Result<DynamicMessage> {
    if json.trim_ascii().is_empty() {
        return Ok(DynamicMessage::new(input.clone()));
    }
    body::require_few_values(json, max_bytes)?;
    let (mut reader, mut track) =
        (serde_json::Deserializer::from_slice(json), serde_path_to_error::Track::new());
    let tracked = serde_path_to_error::Deserializer::new(&mut reader, &mut track);
    let read = DynamicMessage::deserialize(input.clone(), tracked)
        .and_then(|message| reader.end().map(|()| message));
    read.map_err(|error| match track.path() {
        path if error.is_data() && path.iter().len() > 0 => {
            Error::invalid(&path.to_string(), format!("is wrong: {error}{}", choices(input, &path)))
        }
        _ => Error::invalid("body", format!("is no {} in JSON: {error}", input.name())),
    })
}

/// What the field at a path can be, if it is an enum.
fn choices(input: &MessageDescriptor, path: &Path) -> String {
    let kind = path.iter().fold(Kind::Message(input.clone()), |kind, segment| {
        let (Kind::Message(message), Segment::Map { key }) = (&kind, segment) else { return kind };
        let field = message.get_field_by_name(key).or_else(|| message.get_field_by_json_name(key));
        field.map_or(kind, |field| field.kind())
    });
    let Kind::Enum(values) = kind else { return String::new() };
    let names = Vec::from_iter(values.values().skip(1).map(|value| value.name().to_owned()));
    format!("; give one of {}", names.join(", "))
}

/// No message here comes near to 4 GiB.
pub(super) fn envelope(flags: u8, message: &[u8]) -> Vec<u8> {
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
    [&[flags], &length.to_be_bytes()[..], message].concat()
}

/// Gives each of a call's responses as its bytes.
pub(super) struct Undecoded;

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

#[cfg(test)]
mod tests {
    use afterword_proto::v1::{BARE_DESCRIPTOR_SET, SubmitRequest};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use prost_reflect::DescriptorPool;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn envelopes_of_json_become_the_same_messages_and_a_cut_one_is_refused(texts in vec(any::<String>(), 1..4), cut in 1..8usize) {
            let input = DescriptorPool::decode(BARE_DESCRIPTOR_SET).unwrap().get_message_by_name("afterword.v1.SubmitRequest").unwrap();
            let json = |text: &String| envelope(0, serde_json::json!({"text": text}).to_string().as_bytes());
            let proto = |text: &String| envelope(0, &SubmitRequest { text: text.clone(), ..Default::default() }.encode_to_vec());
            let (body, codec) = (Bytes::from_iter(texts.iter().flat_map(json)), Codec::of("application/connect+json"));
            prop_assert_eq!(codec.to_grpc(&input, body.clone(), 1 << 20).unwrap(), Bytes::from_iter(texts.iter().flat_map(proto)));
            prop_assert!(codec.to_grpc(&input, body.slice(..body.len() - cut), 1 << 20).is_err());
        }
    }
}
