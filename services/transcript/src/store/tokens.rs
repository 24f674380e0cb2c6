//! Operations on tokens.

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::*;

use super::Store;
use crate::{
    error::Result,
    tables::{profiles, receipts, tokens},
};

impl Store {
    pub(crate) async fn create_token(&self, request: CreateTokenRequest) -> Result<()> {
        let CreateTokenRequest { profile, token, sha256, receipt } = request;
        let (name, token) = (ProfileName::parse(&profile)?, token.unwrap_or_default());
        if !self.find_tokens(std::slice::from_ref(&sha256)).await?.tokens.is_empty() {
            return Ok(());
        }
        self.require_unused(&name, receipt.as_ref()).await?;
        self.control
            .write(move |db| {
                Box::pin(async move {
                    profiles::get(db, &name).await?;
                    let is_new = tokens::insert(db, &token, &sha256).await?;
                    receipts::OF_PROFILES
                        .insert(db, &name, receipt.as_ref().filter(|_| is_new), None)
                        .await
                })
            })
            .await
    }

    pub(crate) async fn delete_token(&self, request: DeleteTokenRequest) -> Result<()> {
        let DeleteTokenRequest { profile, token_id, receipt } = request;
        let name = ProfileName::parse(&profile)?;
        self.require_unused(&name, receipt.as_ref()).await?;
        self.control
            .write(move |db| {
                Box::pin(async move {
                    profiles::get(db, &name).await?;
                    tokens::delete(db, &token_id).await?;
                    receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
                })
            })
            .await
    }

    pub(crate) async fn list_tokens(
        &self,
        request: ListTokensRequest,
    ) -> Result<ListTokensResponse> {
        let mut db = self.control.reader().await?;
        let page = tokens::list(&mut db, &request.after_token_id, request.limit).await?;
        Ok(ListTokensResponse { tokens: page.items, more: page.more })
    }

    pub(crate) async fn find_tokens(&self, hashes: &[String]) -> Result<FindTokensResponse> {
        Ok(FindTokensResponse {
            tokens: tokens::find(&mut self.control.reader().await?, hashes).await?,
        })
    }
}
