//! What schedules cost while none is due. Two servers rest side by side, so that the machine's drift meets each alike.

use std::time::Duration;

use afterword_proto::v1::{CreateScheduleRequest, schedule_service_client::ScheduleServiceClient};
use anyhow::Result;
use tokio::time::sleep;

use crate::{lab::Lab, rows::Figure};

pub(super) async fn idle(lab: &Lab) -> Result<Figure> {
    let ((bare, _), (full, frontend)) = (lab.start().await?, lab.start().await?);
    let mut schedules = ScheduleServiceClient::new(frontend.link());
    for number in 0..lab.size(10_000, 20) {
        let (prompt, cron) =
            (lab.corpus.prompt(number).to_owned(), format!("{} 9 29 2 *", number % 60));
        schedules
            .create_schedule(CreateScheduleRequest { prompt, cron, ..Default::default() })
            .await?;
    }
    let rest = Duration::from_millis(lab.size(30_000, 50) as u64);
    sleep(rest / 3).await;
    let before = [bare.processes().cpu()?, full.processes().cpu()?];
    sleep(rest).await;
    let used = [
        bare.processes().cpu()?.ms_since(&before[0]),
        full.processes().cpu()?.ms_since(&before[1]),
    ];
    let [without, with] = used.map(|ms| ms / rest.as_secs_f64());
    let note = format!("{with:.2} ms with them, and {without:.2} ms without");
    Ok(Figure::new("schedules-idle", (with - without).max(0.0)).with_note(note))
}
