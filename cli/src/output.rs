//! What client commands print. Text from users and models cannot steer the terminal.

use std::{
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use afterword_client::wording::harmless;
use anstream::AutoStream;
use anstyle::Style;
use anyhow::{Context, Result};
use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints one item: as the API's JSON, or as `text` words it.
    pub(crate) fn item<M: Name>(self, item: &M, text: impl FnOnce(&M) -> String) -> Result<()> {
        if self.json {
            Ok(writeln!(io::stdout(), "{}", to_json(item, true)?)?)
        } else {
            line(&text(item))
        }
    }

    /// Prints JSON without the fields that have their default value.
    pub(crate) fn compact_json(item: &impl Name) -> Result<()> {
        Ok(writeln!(io::stdout(), "{}", to_json(item, false)?)?)
    }

    /// Prints text as it streams. JSON output has only the result.
    pub(crate) fn stream(self, text: &str) -> Result<()> {
        if !self.json {
            let mut stdout = io::stdout().lock();
            stdout.write_all(harmless(text).as_bytes())?;
            stdout.flush()?;
        }
        Ok(())
    }
}

pub(crate) fn line(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", harmless(text))?)
}

/// Prints text in a style, if `color` or else the terminal allows it.
pub(crate) fn styled_line(color: ColorChoice, style: Style, text: &str) -> Result<()> {
    let choice = match color {
        ColorChoice::Auto => anstream::ColorChoice::Auto,
        ColorChoice::Always => anstream::ColorChoice::Always,
        ColorChoice::Never => anstream::ColorChoice::Never,
    };
    Ok(writeln!(AutoStream::new(io::stdout(), choice), "{style}{}{style:#}", harmless(text))?)
}

/// A bar on standard error, if that is a terminal.
pub(crate) fn progress(total: usize) -> ProgressBar {
    bar(total, "{bar:30} {pos}/{len}  {elapsed}  {wide_msg}")
}

/// As `progress`, for one that counts bytes, and is told its length later.
pub(crate) fn byte_progress() -> ProgressBar {
    bar(0, "{bar:30} {bytes}/{total_bytes}  {elapsed}  {wide_msg}")
}

fn bar(total: usize, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    let bar = ProgressBar::new(total as u64)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(500));
    bar.with_finish(ProgressFinish::AndClear)
}

/// For the person, not for the pipe.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

/// As `note`, for text that streams. It is dim on a terminal.
pub(crate) fn aside(text: &str) {
    let dim = Style::new().dimmed();
    let _ = write!(AutoStream::auto(io::stderr()), "{dim}{}{dim:#}", harmless(text));
}

fn descriptor<M: Name>() -> Result<MessageDescriptor> {
    static POOL: LazyLock<Option<DescriptorPool>> =
        LazyLock::new(|| DescriptorPool::decode(afterword_proto::v1::BARE_DESCRIPTOR_SET).ok());
    let descriptor = POOL.as_ref().and_then(|pool| pool.get_message_by_name(&M::full_name()));
    descriptor.context("not a message of the public API")
}

/// Protobuf's own JSON mapping, with the `.proto` files' names.
pub(crate) fn to_json<M: Name>(item: &M, every_field: bool) -> Result<String> {
    let mut message = DynamicMessage::new(descriptor::<M>()?);
    message.transcode_from(item)?;
    let options =
        SerializeOptions::new().use_proto_field_name(true).skip_default_fields(!every_field);
    let mut json = serde_json::Serializer::new(Vec::new());
    message.serialize_with_options(&mut json, &options)?;
    Ok(harmless_json(&String::from_utf8(json.into_inner())?))
}

/// From one line of that.
pub(crate) fn from_json<M: Name + Default>(line: &str) -> Result<M> {
    let mut json = serde_json::Deserializer::from_str(line);
    let message = DynamicMessage::deserialize(descriptor::<M>()?, &mut json);
    Ok(message.map_err(|error| afterword_formats::text_file::in_line(&error))?.transcode_to()?)
}

/// JSON leaves the control characters above 31 as they are, and a terminal obeys some of those too.
fn harmless_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character.is_control() {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => escaped.push(character),
        }
    }
    escaped
}
