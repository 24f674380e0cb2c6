//! The limits of a client's sampling.

use crate::v1::Sampling;

impl Sampling {
    /// The first field that is out of its limits, and what would do.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let is_outside = |value: Option<f64>, least, most| {
            value.is_some_and(|value| !(least..=most).contains(&value))
        };
        let has_too_many_stops =
            self.stop.len() > 16 || self.stop.iter().any(|stop| stop.len() > 200);
        let effort = &self.reasoning_effort;
        let is_no_word = effort.len() > 32 || !effort.bytes().all(|byte| byte.is_ascii_graphic());
        let faults = [
            ("temperature", is_outside(self.temperature, 0.0, 2.0), "must be from 0 to 2"),
            ("top_p", is_outside(self.top_p, 0.0, 1.0), "must be from 0 to 1"),
            (
                "frequency_penalty",
                is_outside(self.frequency_penalty, -2.0, 2.0),
                "must be from -2 to 2",
            ),
            (
                "presence_penalty",
                is_outside(self.presence_penalty, -2.0, 2.0),
                "must be from -2 to 2",
            ),
            ("max_output_tokens", self.max_output_tokens == Some(0), "must be at least 1"),
            ("stop", has_too_many_stops, "may have 16 texts of 200 bytes at most"),
            ("reasoning_effort", is_no_word, "must be a word, such as `low`"),
            ("json_schema", self.json_schema.len() > 16 << 10, "may have 16 KiB at most"),
        ];
        faults.into_iter().find_map(|(field, is_wrong, advice)| is_wrong.then_some((field, advice)))
    }
}
