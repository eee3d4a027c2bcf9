//! The scripted server on this process's stdin and stdout.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, stdin, stdout},
    sync::mpsc,
};

use super::{Script, Server};

/// Returns when stdin closes.
pub async fn serve_stdio(script: Script) {
    let server = Server::new(script);
    let (back, mut messages) = mpsc::channel(16);
    let mut notices = server.notices.subscribe();
    tokio::spawn(async move {
        let mut stdout = stdout();
        loop {
            let message: String = tokio::select! {
                Some(message) = messages.recv() => message,
                Ok(notice) = notices.recv() => notice,
                else => return std::io::Result::Ok(()),
            };
            stdout.write_all((message + "\n").as_bytes()).await?;
            stdout.flush().await?;
        }
    });
    let mut lines = BufReader::new(stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        server.receive("", line, back.clone());
    }
}
