//! Bytes that are stored by their hash, and what kind of attachment they are.

use afterword_proto::v1::Attachment;
use imagesize::ImageType;
use sha2::{Digest, Sha256};

/// SHA-256, in hexadecimal.
pub fn id(data: &[u8]) -> String {
    Sha256::digest(data).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Tells the type from the data, because a provider refuses an image whose type is wrongly declared.
pub fn attachment(name: String, data: Vec<u8>) -> Result<Attachment, &'static str> {
    let (media_type, width, height) = match data.as_slice() {
        [] => return Err("is empty; attach a file that has something in it"),
        text if !text.contains(&0) && str::from_utf8(text).is_ok() => ("text/plain", 0, 0),
        other => image(other).ok_or(
            "is neither a PNG, JPEG, GIF or WebP image nor UTF-8 text; convert it to one of those",
        )?,
    };
    let (sha256, size) = (id(&data), data.len() as u64);
    Ok(Attachment { name, data, sha256, media_type: media_type.to_owned(), size, width, height })
}

fn image(data: &[u8]) -> Option<(&'static str, u32, u32)> {
    let media_type = match imagesize::image_type(data).ok()? {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Gif => "image/gif",
        ImageType::Webp => "image/webp",
        // Another crate may switch on more formats.
        #[allow(unreachable_patterns)]
        _ => return None,
    };
    let size = imagesize::blob_size(data).ok().filter(|size| size.width > 0 && size.height > 0)?;
    Some((media_type, size.width.try_into().ok()?, size.height.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_follows_a_signature_is_text_an_image_with_a_size_or_refused(
            signature in select(vec![&b"\x89PNG\r\n\x1a\n"[..], b"\xff\xd8\xff", b"GIF89a", b"RIFF\0\0\0\0WEBPVP8", b"a"]),
            rest in vec(any::<u8>(), 0..40),
        ) {
            if let Ok(found) = attachment(String::new(), [signature, &rest].concat()) {
                prop_assert_eq!(found.is_image(), found.width > 0 && found.height > 0);
                prop_assert!(found.is_image() || str::from_utf8(&found.data).is_ok());
            }
        }
    }
}
