//! An export's schedules. They are made paused, since they may still fire where they came from.

use afterword_client::{Reason, v1::*};
use afterword_formats::history::Sink;
use afterword_kit::text::counted;
use anyhow::Result;

use super::Importer;
use crate::output;

pub(super) async fn import(importer: &mut Importer, schedules: Vec<Schedule>) -> Result<()> {
    let Some(client) = importer.client.clone().filter(|_| !schedules.is_empty()) else {
        return Ok(());
    };
    let profile = importer.profile.clone();
    let wish = |Schedule { prompt, cron, at, session_id, time_zone, .. }| CreateScheduleRequest {
        profile: profile.clone(),
        prompt,
        cron,
        at,
        session_id,
        time_zone,
        paused: true,
        request_id: String::new(),
    };
    let mut listed =
        client.entries(ListSchedulesRequest { profile: profile.clone(), ..Default::default() });
    let (mut own, mut made) = (Vec::new(), 0_u64);
    while let Some(schedule) = listed.next().await? {
        own.push(wish(schedule));
    }
    for schedule in schedules {
        let (name, request) = (format!("schedule {}", schedule.schedule_id), wish(schedule));
        if own.contains(&request) {
            importer.report.totals.already_there += 1;
            continue;
        }
        match client.call(request).await {
            Ok(_) => made += 1,
            // Its one time has passed, or its session is gone.
            Err(error)
                if matches!(error.reason, Some(Reason::InvalidField | Reason::SessionNotFound)) =>
            {
                importer.report.skip(&name, &error.to_string())
            }
            Err(error) => importer.go_on(&name, Err(error.into()))?,
        }
    }
    if made > 0 {
        let count = counted(made, "schedule", "schedules");
        output::note(&format!(
            "Imported {count}, paused; `afterword schedules resume ID` starts one."
        ));
    }
    Ok(())
}
