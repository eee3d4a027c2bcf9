use mesh_pod::{Call, Output, Pod, Tool, ToolError, Tools, async_trait, json};

struct Greeter;

#[async_trait]
impl Tools for Greeter {
    fn list(&self) -> Vec<Tool> {
        let schema = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
        vec![Tool::new("greet", "Greets someone by name", schema)]
    }

    async fn call(&self, call: Call) -> Result<Output, ToolError> {
        let name = call.arguments["name"].as_str().ok_or("name must be a string")?;
        let user = call.scope.user().ok_or("the call names no user")?;
        Ok(Output::text(format!("Hello, {name}, from the user {user}")))
    }
}

#[tokio::main]
async fn main() -> Result<(), mesh_pod::Error> {
    Pod::new(env!("CARGO_PKG_NAME"), Greeter).version(env!("CARGO_PKG_VERSION")).run().await
}

#[tokio::test]
async fn it_passes_the_self_check_and_greets() -> Result<(), mesh_pod::Error> {
    let pod = Pod::new("test", Greeter);
    assert_eq!(pod.check().await?.problems, []);
    let output = pod.harness().await?.call("greet", json!({ "name": "world" })).await?;
    assert!(output.as_text().is_some_and(|text| text.starts_with("Hello, world")));
    Ok(())
}
