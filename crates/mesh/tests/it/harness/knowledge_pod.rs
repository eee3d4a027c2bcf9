//! The knowledge base's own library, served as a pod from outside Core.

use std::sync::Arc;

use mesh_knowledge::{DEFINITION, Library};
use mesh_pod::{Call, Output, Pod, Tool, ToolError, Tools, Uplink, async_trait};
use mesh_search::{Embedders, VectorStore};
use mesh_wire::{Digest, Json, Settings, relay::Reply};
use tokio::task::JoinSet;

use super::Core;

struct Served(Arc<Library>);

#[async_trait]
impl Tools for Served {
    fn list(&self) -> Vec<Tool> {
        vec![Tool(DEFINITION.decode().unwrap())]
    }

    async fn call(&self, call: Call) -> Result<Output, ToolError> {
        match self.0.call(&Json::of(&call.scope.raw), &Json::of(&call.arguments).members()?).await? {
            Reply::Result(result) => Ok(Output(result.to_json().decode()?)),
            Reply::Error(error) => Err(error.text().into()),
        }
    }
}

/// The store of tools' vectors, which passages must not use.
struct Unused;

#[async_trait]
impl VectorStore for Unused {
    async fn load(&self, _: &[Digest]) -> mesh_wire::Result<Vec<Option<Vec<u8>>>> {
        unreachable!("vectors are kept with their passages")
    }

    async fn save(&self, _: Vec<(Digest, Vec<u8>)>) -> mesh_wire::Result<()> {
        unreachable!("vectors are kept with their passages")
    }
}

impl Core {
    /// It shares Core's database and nothing else. Dropping what is returned disconnects it.
    pub(crate) async fn add_knowledge_pod(&self, name: &str, embeddings: &str) -> JoinSet<()> {
        let mut settings = Settings::default();
        settings.set("search.embeddings", embeddings).unwrap();
        let embedders = Embedders::new(settings.live(), self.site.home().into(), Arc::new(Unused));
        let pod = Pod::new(name, Served(Library::open(self.site.database.open().await.db, embedders)));
        let uplink = Uplink::new(&self.url, &self.provision(name).await).unwrap();
        let mut running = JoinSet::new();
        running.spawn(async move { pod.run_until(&uplink, Default::default()).await.unwrap() });
        self.await_state(name, "online").await;
        running
    }
}
