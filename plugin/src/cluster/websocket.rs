//! WebSockets through the API server. `kube` offers only Kubernetes' own subprotocols, and KubeVirt has another.

use http::{Request, header};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::client::generate_key, protocol::Role},
};

use super::{Answer, Cluster, Url};

pub type Socket = WebSocketStream<TokioIo<Upgraded>>;

impl Cluster {
    pub async fn websocket(&self, url: &Url, subprotocol: &str) -> Answer<Socket> {
        let request = Request::get(url.to_string())
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key())
            .header(header::SEC_WEBSOCKET_PROTOCOL, subprotocol);
        let upgraded = self.in_time(hyper::upgrade::on(self.send(request, Vec::new()).await?)).await?;
        Ok(WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, None).await)
    }
}
