//! Operations on schedules.

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::*;

use super::Store;
use crate::{
    error::Result,
    tables::{profiles, receipts, schedules},
};

impl Store {
    pub(crate) async fn put_schedule(&self, request: PutScheduleRequest) -> Result<()> {
        let record = request.record.unwrap_or_default();
        let (name, id) = (ProfileName::parse(&record.profile)?, record.id().to_owned());
        let receipt = request.receipt.map(|receipt| Receipt { item_key: id.clone(), ..receipt });
        self.require_unused(&name, receipt.as_ref()).await?;
        self.control
            .write(move |db| {
                Box::pin(async move {
                    profiles::get(db, &name).await?;
                    let is_new = schedules::put(db, &name, &id, &record).await?;
                    receipts::OF_PROFILES
                        .insert(db, &name, receipt.as_ref().filter(|_| is_new), None)
                        .await
                })
            })
            .await
    }

    pub(crate) async fn delete_schedule(&self, request: DeleteScheduleRequest) -> Result<()> {
        let DeleteScheduleRequest { profile, schedule_id, receipt } = request;
        let name = ProfileName::parse(&profile)?;
        self.require_unused(&name, receipt.as_ref()).await?;
        let delete = self.control.write(move |db| {
            Box::pin(async move {
                profiles::get(db, &name).await?;
                schedules::delete(db, &name, &schedule_id).await?;
                receipts::OF_PROFILES.erase_item(db, &name, &schedule_id).await?;
                receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
            })
        });
        delete.await?;
        self.scrub_control().await;
        Ok(())
    }

    /// Those that were written from a session, which has just been erased. One that is missed pauses itself when it is due.
    pub(crate) async fn erase_schedules(&self, profile: &str, instance_id: &str) -> Result<()> {
        let name = ProfileName::parse(profile)?;
        let made =
            schedules::made_in(&mut self.control.reader().await?, &name, instance_id).await?;
        for schedule_id in made {
            self.delete_schedule(DeleteScheduleRequest {
                profile: profile.to_owned(),
                schedule_id,
                receipt: None,
            })
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn schedule(
        &self,
        request: &GetScheduleRequest,
    ) -> Result<GetScheduleResponse> {
        let (name, mut db) = (ProfileName::parse(&request.profile)?, self.control.reader().await?);
        profiles::get(&mut db, &name).await?;
        Ok(GetScheduleResponse {
            record: Some(schedules::get(&mut db, &name, &request.schedule_id).await?),
        })
    }

    pub(crate) async fn schedules(
        &self,
        request: &ListSchedulesRequest,
    ) -> Result<ListSchedulesResponse> {
        let (name, mut db) = (ProfileName::parse(&request.profile)?, self.control.reader().await?);
        profiles::get(&mut db, &name).await?;
        let page =
            schedules::list(&mut db, &name, &request.after_schedule_id, request.limit).await?;
        Ok(ListSchedulesResponse { records: page.items, more: page.more })
    }

    pub(crate) async fn due_schedules(
        &self,
        request: &ListDueSchedulesRequest,
    ) -> Result<ListDueSchedulesResponse> {
        schedules::due(&mut self.control.reader().await?, request).await
    }
}
