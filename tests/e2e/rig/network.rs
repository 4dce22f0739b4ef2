//! The node's network. A few addresses on loopback stand in for kube-proxy and the cluster's DNS.

use std::net::Ipv4Addr;

use kit::{Flux, Plane, RUNTIME, run};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::node::tool;

pub const BRIDGE: &str = "cni0";
pub const PODS: &str = "10.244.0.0/24";
pub const NODE: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
pub const DNS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);
const API_SERVER: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
/// Every name resolves to this address, at which the kit stands in for Flux's controllers.
const FLUX: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 20);

pub fn start() {
    let ip = |arguments: &str| run(tool("busybox").arg("ip").args(arguments.split(' ')), "");
    ip("link set lo up");
    for address in [API_SERVER, DNS, FLUX] {
        ip(&format!("address add {address}/32 dev lo"));
    }
    ip(&format!("link add {BRIDGE} type bridge"));
    // A bridge would otherwise take the address of a pod's link, and lose it with that pod.
    ip(&format!("link set {BRIDGE} address 02:00:00:00:00:01"));
    ip(&format!("address add {NODE}/24 dev {BRIDGE}"));
    ip(&format!("link set {BRIDGE} up"));
}

/// Lets pods reach both at the addresses and names that they have in a real cluster.
pub fn expose(plane: &Plane, flux: &mut Flux) {
    forward((API_SERVER, 443), &plane.url);
    forward((FLUX, 80), &flux.url);
    flux.url = "http://source-controller.flux-system.svc.cluster.local.".into();
    let socket = RUNTIME.block_on(UdpSocket::bind((DNS, 53))).unwrap();
    RUNTIME.spawn(async move {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query).await {
            if let Some(answer) = resolve(&query[..length]) {
                let _ = socket.send_to(&answer, client).await;
            }
        }
    });
}

fn forward(from: (Ipv4Addr, u16), url: &str) {
    let listener = RUNTIME.block_on(TcpListener::bind(from)).unwrap();
    let to = url.split_once("//").unwrap().1.to_owned();
    RUNTIME.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let Ok(mut server) = TcpStream::connect(&to).await else { continue };
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
}

/// Answers a DNS query for an IPv4 address with [`FLUX`], and any other with no record.
fn resolve(query: &[u8]) -> Option<Vec<u8>> {
    const HEADER: usize = 12;
    const TYPE_A: [u8; 2] = [0, 1];
    let name = query.get(HEADER..)?.iter().position(|byte| *byte == 0)? + 1;
    let question = query.get(HEADER..HEADER + name + 4)?;
    let is_a = question[name..].starts_with(&TYPE_A);
    // The header has the query's id, the flags of a success, and the counts of the four sections.
    let header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, u8::from(is_a), 0, 0, 0, 0];
    let mut answer = [&header, question].concat();
    if is_a {
        // The record points to the question's name, lasts a minute, and has four bytes.
        answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
        answer.extend(FLUX.octets());
    }
    Some(answer)
}
