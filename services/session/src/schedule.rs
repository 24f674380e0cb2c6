//! Every decision about a schedule, with no I/O.
//!
//! A firing is first written into its schedule, with the id of its run. Any node may then start that run, which a
//! receipt keeps to once, and note its end. Until then the schedule does not fire again.

use afterword_kit::{Error, ProfileName, Reason, Result, micros, new_id, timestamp};
use afterword_proto::{
    internal::v1::ScheduleRecord,
    v1::{Firing, RunError, RunState, Schedule},
};
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::{Timestamp, tz::TimeZone};

const MAX_PROMPT_BYTES: usize = 16 << 10;
const MAX_CRON_BYTES: usize = 200;
const MAX_FAILURES: u32 = 3;
const MIN_REST_MICROS: i64 = 300_000;
const MAX_REST_MICROS: i64 = 10_000_000;
/// An `at` may have passed by so much on its way here.
const LATE_MICROS: i64 = 60 * 1_000_000;

/// A schedule as it is stored, and then as it is to be.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) schedule: Schedule,
    /// Of its session, if it has one.
    pub(crate) instance_id: String,
    /// The same, as it was at its last firing.
    pub(crate) firing_instance_id: String,
    made_in: Option<String>,
    profile: String,
    version: u64,
    failures: u32,
    /// Its firing is not to be looked at before this.
    rests_until: i64,
}

impl From<ScheduleRecord> for Plan {
    fn from(record: ScheduleRecord) -> Self {
        Self {
            schedule: record.schedule.unwrap_or_default(),
            instance_id: record.instance_id,
            firing_instance_id: record.firing_instance_id,
            made_in: record.made_in,
            profile: record.profile,
            version: record.version,
            failures: record.failures,
            rests_until: 0,
        }
    }
}

impl Plan {
    /// Without a zone it takes this machine's.
    pub(crate) fn new(
        profile: &ProfileName,
        wanted: Schedule,
        instance_id: String,
        now: i64,
    ) -> Result<Self> {
        let mut schedule =
            Schedule { schedule_id: new_id(), created_at: Some(timestamp(now)), ..wanted };
        if schedule.time_zone.is_empty() {
            TimeZone::system().iana_name().unwrap_or("UTC").clone_into(&mut schedule.time_zone);
        }
        let mut plan =
            Self { schedule, instance_id, profile: profile.to_string(), ..Self::default() };
        plan.check()?;
        plan.set_time(now).map(|()| plan)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Schedule { prompt, time_zone, .. } = &self.schedule;
        if prompt.trim().is_empty() {
            return Err(Error::invalid("prompt", "is empty; give some text"));
        } else if prompt.len() > MAX_PROMPT_BYTES {
            return Err(Error::new(
                Reason::TooLarge,
                format!("`prompt` has over {MAX_PROMPT_BYTES} bytes; shorten it"),
            ));
        }
        zone(time_zone).map(drop)
    }

    /// Works out the next firing from a `cron` or an `at` that has just been given.
    pub(crate) fn set_time(&mut self, now: i64) -> Result<()> {
        let next = match (&*self.schedule.cron, self.schedule.at.map(micros)) {
            ("", None) => Err(Error::invalid("cron", "is missing; give it, or `at`")),
            ("", Some(at)) if at < now - LATE_MICROS => {
                Err(Error::invalid("at", "has passed; give a later time"))
            }
            ("", Some(at)) => Ok(at),
            (_, Some(_)) => Err(Error::invalid("at", "cannot go with `cron`; give one of them")),
            (cron, None) => next_time(cron, &self.schedule.time_zone, now),
        };
        self.schedule.next_at = Some(timestamp(next?));
        Ok(())
    }

    pub(crate) fn set_paused(&mut self, paused: bool, now: i64) -> Result<()> {
        if self.schedule.paused && !paused {
            (self.failures, self.schedule.pause_reason) = Default::default();
            if !self.schedule.cron.is_empty() {
                self.set_time(now)?;
            }
        }
        self.schedule.paused = paused;
        Ok(())
    }

    /// The one that has not ended.
    pub(crate) fn firing(&self) -> Option<&Firing> {
        self.schedule.last_firing.as_ref().filter(|firing| firing.state().is_open())
    }

    /// Begins a firing, if one is due. It stands for all the times that have been missed.
    pub(crate) fn fire(&mut self, now: i64) -> bool {
        if self.firing().is_some()
            || self.schedule.paused
            || self.schedule.next_at.is_none_or(|at| micros(at) > now)
        {
            return false;
        }
        self.firing_instance_id.clone_from(&self.instance_id);
        let schedule = &mut self.schedule;
        schedule.next_at = next_time(&schedule.cron, &schedule.time_zone, now).ok().map(timestamp);
        schedule.firing_count += 1;
        schedule.last_firing = Some(Firing {
            fired_at: Some(timestamp(now)),
            session_id: if schedule.session_id.is_empty() {
                new_id()
            } else {
                schedule.session_id.clone()
            },
            run_id: new_id(),
            state: RunState::Queued.into(),
            error: None,
        });
        true
    }

    /// Notes how far its firing has come.
    pub(crate) fn note(&mut self, state: RunState, error: Option<RunError>) {
        let Some(firing) = &mut self.schedule.last_firing else { return };
        let cause = error.as_ref().map_or("it was interrupted", |error| &error.message);
        self.failures = match state {
            RunState::Failed | RunState::Interrupted => self.failures + 1,
            RunState::Completed => 0,
            _ => self.failures,
        };
        let pause_reason =
            if error.as_ref().is_some_and(|error| error.reason == Reason::SessionNotFound.name()) {
                Some("its session has been deleted".to_owned())
            } else {
                (self.failures >= MAX_FAILURES)
                    .then(|| format!("it failed {MAX_FAILURES} times in a row, and last: {cause}"))
            };
        (firing.state, firing.error) = (state.into(), error);
        if let Some(reason) = pause_reason {
            (self.schedule.paused, self.schedule.pause_reason) = (true, reason);
        }
    }

    /// Has its firing looked at again later, and the less often the older that is.
    pub(crate) fn rest(&mut self, now: i64) {
        let age = now - self.firing().and_then(|firing| firing.fired_at).map_or(now, micros);
        self.rests_until = now + (age / 4).clamp(MIN_REST_MICROS, MAX_REST_MICROS);
    }

    /// For a person who is asked to approve it.
    pub(crate) fn describe(&self) -> String {
        let Schedule { cron, time_zone, next_at, .. } = &self.schedule;
        let next = Timestamp::from_microsecond(next_at.map_or(0, micros)).unwrap_or_default();
        let next =
            next.to_zoned_datetime(zone(time_zone).unwrap_or(TimeZone::UTC)).strftime("%A %F %R");
        match &**cron {
            "" => format!("once, on {next} ({time_zone})"),
            cron => format!("by `{cron}`, first on {next} ({time_zone})"),
        }
    }

    /// As clients see it.
    pub(crate) fn shown(&self) -> Schedule {
        let next_at = self.schedule.next_at.filter(|_| !self.schedule.paused);
        Schedule { next_at, ..self.schedule.clone() }
    }

    /// The record that follows the stored one.
    pub(crate) fn into_next(self) -> ScheduleRecord {
        let wake_at = match self.firing() {
            Some(firing) if self.schedule.paused && firing.state() == RunState::Queued => None,
            Some(firing) => Some(firing.fired_at.map_or(0, micros).max(self.rests_until)),
            None => self.shown().next_at.map(micros),
        };
        ScheduleRecord {
            profile: self.profile,
            schedule: Some(self.schedule),
            version: self.version + 1,
            wake_at,
            instance_id: self.instance_id,
            firing_instance_id: self.firing_instance_id,
            made_in: self.made_in,
            failures: self.failures,
        }
    }
}

pub(crate) fn zone(name: &str) -> Result<TimeZone> {
    let advice = "is no time zone; give an IANA name, such as `Europe/Lisbon`";
    TimeZone::get(name).map_err(|_| Error::invalid("time_zone", advice))
}

/// The first after `now`. A time of day comes once also on a day that has it twice, or skips it.
fn next_time(cron: &str, time_zone: &str, now: i64) -> Result<i64> {
    if cron.len() > MAX_CRON_BYTES {
        return Err(Error::invalid("cron", format!("has over {MAX_CRON_BYTES} bytes; shorten it")));
    }
    // Each field begins again with the next larger unit, so `*/90` would mean every hour.
    let mut steps =
        cron.split_whitespace().rev().zip([7, 12, 31, 24, 60, 60]).flat_map(|(field, most)| {
            field
                .split(',')
                .filter_map(move |part| Some((part.split_once('/')?.1.parse::<u32>().ok()?, most)))
        });
    if let Some((step, most)) = steps.find(|(step, most)| step > most) {
        let advice =
            format!("has a step of {step} in a field of {most} values; use the next larger unit");
        return Err(Error::invalid("cron", advice));
    }
    let parser = CronParser::builder()
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    let unreadable = |why| {
        Error::invalid(
            "cron",
            format!("cannot be read ({why}); give five fields, such as `0 9 * * MON-FRI`"),
        )
    };
    let cron = parser.build().parse(cron).map_err(unreadable)?;
    let second = Timestamp::from_second(now.div_euclid(1_000_000)).unwrap_or_default();
    let next = cron.find_next_occurrence(&second.to_zoned_datetime(zone(time_zone)?), false);
    Ok(next
        .map_err(|_| Error::invalid("cron", "names no day that exists"))?
        .timestamp()
        .as_microsecond())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const MINUTE: i64 = 60 * 1_000_000;
    /// 2027-01-01, in UTC.
    const NEW_YEAR: i64 = 1_798_761_600 * 1_000_000;

    fn plan(cron: String, time_zone: &str) -> Plan {
        let wanted = Schedule {
            prompt: "hi".into(),
            cron,
            time_zone: time_zone.into(),
            ..Default::default()
        };
        Plan::new(&ProfileName::default_profile(), wanted, String::new(), NEW_YEAR).unwrap()
    }

    #[test]
    fn missed_times_become_one_firing_and_none_overlaps_the_last() {
        let mut plan = plan("* * * * *".into(), "UTC");
        assert_eq!(
            [0, 90, 95].map(|minute| plan.fire(NEW_YEAR + minute * MINUTE)),
            [false, true, false]
        );
        plan.note(RunState::Completed, None);
        assert!(plan.fire(NEW_YEAR + 95 * MINUTE));
        plan.note(RunState::Completed, None);
        assert!(!plan.fire(NEW_YEAR + 95 * MINUTE + 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..Default::default() })]

        #[test]
        fn a_daily_time_fires_once_on_each_day_of_a_year_however_late_it_is_noticed(
            name in select(&["Europe/Lisbon", "America/New_York", "Australia/Lord_Howe", "America/Havana", "Asia/Tokyo"][..]),
            hour in 0..4, minute in select(&[0, 15, 30, 59][..]), late in 0..90_i64,
        ) {
            let (mut plan, mut days) = (plan(format!("{minute} {hour} * * *"), name), Vec::new());
            for _ in 0..365 {
                let due = micros(plan.schedule.next_at.unwrap());
                prop_assert!(!plan.fire(due - 1) && plan.fire(due + late * MINUTE));
                plan.note(RunState::Completed, None);
                days.push(Timestamp::from_microsecond(due).unwrap().to_zoned_datetime(zone(name).unwrap()).date());
            }
            prop_assert!(days.windows(2).all(|pair| pair[0].tomorrow().unwrap() == pair[1]));
        }
    }
}
