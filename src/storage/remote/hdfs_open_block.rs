//! The last block of an HDFS file that a writer holds open.
//!
//! The name node's length for such a file may end anywhere in a record. Hadoop's client asks a
//! data node how much more can be read. `hdfs-native` neither asks nor reads that block, so both
//! are done here.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::{ClientAuth, KerberosCredentials, KerberosServerPrincipal};
use hdfs_native::{HdfsError, Token};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::hdfs::DEFAULT_PORT;
use super::hdfs_messages as wire;
use super::options::Settings;
use super::runtime::runtime;
use crate::error::{Error, ErrorKind, Result};

const NAME_NODE: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const DATA_NODE: &str = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol";
/// Version 28 of the data transfer protocol, and its operation `READ_BLOCK`.
const READ_BLOCK: [u8; 3] = [0, 28, 81];
/// The message with which a reader says that the checksums were right.
const CHECKSUM_OK: [u8; 3] = [2, 8, 6];
/// Hadoop's own limits on a packet, and on a silent data node.
const LARGEST_MESSAGE: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// The means to call a cluster's nodes.
pub struct Cluster {
    settings: Settings,
    config: Configuration,
    /// A host and port, or a name service.
    authority: String,
}

pub struct OpenBlock {
    /// The part of the file that could be read from this block when it was found.
    pub range: Range<u64>,
    located: wire::LocatedBlock,
    by_host_name: bool,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io(None), cause)
}

fn from_hadoop(error: HadoopError) -> Error {
    HdfsError::from(error).into()
}

/// The first answer that one of `nodes` gives, or else the last one's failure.
async fn ask_any<N, T, F>(nodes: Vec<N>, ask: impl Fn(N) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut outcome = Err(failed("no node has the block that is being written"));
    for node in nodes {
        let answer = tokio::time::timeout(PATIENCE, ask(node)).await;
        outcome = answer.unwrap_or_else(|_| Err(failed("a node does not answer")));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

impl Cluster {
    /// `None` for a `viewfs://` mount table, which does not say where a file is.
    pub fn new(root: &str, settings: &Settings) -> Result<Option<Self>> {
        let (folder, overrides) = (settings.get("hadoop_conf_dir"), settings.clone().into_iter());
        let config = Configuration::new(folder.cloned(), Some(overrides.collect()));
        let config = config.map_err(from_hadoop)?;
        let root = config.get("fs.defaultFS").filter(|_| root.ends_with("://")).unwrap_or(root);
        let authority = root.split_once("://").filter(|it| it.0.eq_ignore_ascii_case("hdfs"));
        let authority = authority.map(|(_, rest)| rest.trim_end_matches('/').to_owned());
        Ok(authority.map(|authority| Self { settings: settings.clone(), config, authority }))
    }

    /// The block being written at `offset`, which is where the complete blocks end.
    pub async fn open_block(&self, path: &str, offset: u64) -> Result<Option<OpenBlock>> {
        let request = wire::LocationsRequest { path: path.into(), offset, length: 1 };
        let locate = |node| self.call(node, NAME_NODE, None, "getBlockLocations", &request);
        let wire::LocationsReply { locations } = ask_any(self.name_nodes(), locate).await?;
        if locations.file_length != offset {
            return Err(failed("its writer finished a block while the file was being opened"));
        }
        // Hadoop does not read an unfinished erasure-coded block either.
        let is_open = !locations.is_last_block_complete && locations.erasure_coding.is_none();
        let Some(located) = locations.last_block.filter(|it| is_open && !it.replicas.is_empty())
        else {
            return Ok(None);
        };
        let by_host_name = self.config.get_boolean("dfs.client.use.datanode.hostname", false);
        let block = OpenBlock { range: offset..offset, located, by_host_name };
        let nodes = block.nodes(|node| node.rpc_port);
        let length = match ask_any(nodes, |node| self.visible_length(node, &block.located)).await {
            // The block is allotted, but nothing has reached it.
            Err(error) if error.cause().contains("ReplicaNotFoundException") => 0,
            length => length?,
        };
        Ok(Some(OpenBlock { range: offset..offset + length, ..block }))
    }

    fn name_nodes(&self) -> Vec<String> {
        let service = &self.authority;
        match self.config.get(&format!("dfs.ha.namenodes.{service}")) {
            Some(names) => {
                let key =
                    |name: &str| format!("dfs.namenode.rpc-address.{service}.{}", name.trim());
                names
                    .split(',')
                    .filter_map(|it| self.config.get(&key(it)))
                    .map(Into::into)
                    .collect()
            }
            None if service.contains(':') => vec![service.clone()],
            None => vec![format!("{service}:{DEFAULT_PORT}")],
        }
    }

    async fn visible_length(&self, node: String, located: &wire::LocatedBlock) -> Result<u64> {
        let wire::Token { identifier, password, kind, service } = located.token.clone();
        let token =
            (!identifier.is_empty()).then(|| Token::new(identifier, password, kind, service));
        let request = wire::BlockRequest { block: located.block.clone(), token: None };
        let reply = self.call(node, DATA_NODE, token, "getReplicaVisibleLength", &request);
        reply.await.map(|wire::VisibleLength { length }| length)
    }

    async fn call<R: Message + Default>(
        &self,
        node: String,
        protocol: &str,
        token: Option<Token>,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let option = |name: &str| self.settings.get(name).cloned();
        let [principal, keytab, cache] =
            ["kerberos_principal", "kerberos_keytab", "kerberos_cache"].map(option);
        let kerberos = KerberosCredentials::new(principal, keytab, cache).map_err(from_hadoop)?;
        let server = match self.config.get("dfs.namenode.kerberos.principal") {
            Some(principal) => KerberosServerPrincipal::Configured(principal.into()),
            None => {
                let pattern = self.config.get("dfs.namenode.kerberos.principal.pattern");
                KerberosServerPrincipal::Pattern(pattern.unwrap_or("*").into())
            }
        };
        let settings = RpcConnectionSettings {
            protocol,
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: &node,
            token_service_aliases: &[format!("ha-hdfs:{}", self.authority)],
            effective_user: option("hdfs_user"),
            auth: kerberos.map(ClientAuth::new),
            token,
            server_principal: Some(server),
        };
        let handle = runtime()?.handle();
        let connection = RpcConnection::<()>::connect(&node, settings, None, &self.config, handle);
        let connection = connection.await.map_err(from_hadoop)?;
        let reply = connection.call(method, &request.encode_length_delimited_to_vec()).await;
        R::decode_length_delimited(reply.map_err(|it| from_hadoop(it.into_error()))?)
            .map_err(failed)
    }
}

impl OpenBlock {
    /// `range` counts from the start of the file.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = range.start - self.range.start..range.end - self.range.start;
        let nodes = self.nodes(|node| node.transfer_port);
        ask_any(nodes, |node| self.read_from(node, range.clone())).await.map_err(|error| {
            let cause = format!("a writer holds it open, and its last block failed: {error}");
            Error::new(error.kind().clone(), cause)
        })
    }

    fn nodes(&self, port: fn(&wire::DataNode) -> u32) -> Vec<String> {
        let address = |wire::Replica { node }: &wire::Replica| {
            let host = if self.by_host_name { &node.host_name } else { &node.address };
            format!("{host}:{}", port(node))
        };
        self.located.replicas.iter().map(address).collect()
    }

    async fn read_from(&self, node: String, range: Range<u64>) -> Result<Bytes> {
        let token = Some(self.located.token.clone());
        let block = wire::BlockRequest { block: self.located.block.clone(), token };
        let header = wire::ClientHeader { block, client_name: "mrformats".into() };
        let length = range.end - range.start;
        let request = wire::ReadRequest { header, offset: range.start, length };
        let mut stream = BufReader::new(TcpStream::connect(node).await?);
        let request = [&READ_BLOCK[..], &request.encode_length_delimited_to_vec()].concat();
        stream.write_all(&request).await?;
        let reply = read_reply(&mut stream).await?;
        // Packets hold whole checksummed chunks, so they may start early and end late.
        let (mut bytes, mut start) = (Vec::new(), None);
        while let Some((offset, data)) = read_packet(&mut stream, &reply.checksums.checksum).await?
        {
            start.get_or_insert(offset);
            bytes.extend_from_slice(&data);
        }
        stream.write_all(&CHECKSUM_OK).await?;
        match start.and_then(|start| range.start.checked_sub(start)) {
            Some(early) if early + length <= bytes.len() as u64 => {
                Ok(Bytes::from(bytes).slice(early as usize..(early + length) as usize))
            }
            _ => Err(failed("a data node sent other bytes than were asked for")),
        }
    }
}

type Stream = BufReader<TcpStream>;

async fn read_bytes(stream: &mut Stream, length: usize) -> Result<Bytes> {
    if length > LARGEST_MESSAGE {
        return Err(failed("a data node's message is too long"));
    }
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes.into())
}

async fn read_reply(stream: &mut Stream) -> Result<wire::ReadReply> {
    // Its length comes first, seven bits to a byte.
    let mut length = vec![stream.read_u8().await?];
    while length[length.len() - 1] >= 0x80 && length.len() < 5 {
        length.push(stream.read_u8().await?);
    }
    let length = prost::decode_length_delimiter(&length[..]).map_err(failed)?;
    let reply = wire::ReadReply::decode(read_bytes(stream, length).await?).map_err(failed)?;
    match reply.status {
        0 => Ok(reply),
        _ => Err(failed(format!("a data node refused: {}", reply.message))),
    }
}

/// The offset and the data of the next packet, or `None` at the empty one that ends them.
async fn read_packet(stream: &mut Stream, how: &wire::Checksum) -> Result<Option<(u64, Bytes)>> {
    // The first length counts itself, the checksums and the data.
    let (length, header_length) = (stream.read_u32().await?, stream.read_u16().await?);
    let header = read_bytes(stream, header_length.into()).await?;
    let header = wire::PacketHeader::decode(header).map_err(failed)?;
    let mut checksums = read_bytes(stream, (length as usize).saturating_sub(4)).await?;
    let data = checksums.split_off(checksums.len().saturating_sub(header.data_length as usize));
    let checksum: Option<fn(&[u8]) -> u32> = match how.kind {
        1 => Some(crc32fast::hash),
        2 => Some(crc32c::crc32c),
        _ => None,
    };
    if let Some(checksum) = checksum {
        let chunks = data.chunks(how.chunk_size.max(1) as usize);
        if !chunks.flat_map(|chunk| checksum(chunk).to_be_bytes()).eq(checksums) {
            return Err(HdfsError::ChecksumError.into());
        }
    }
    Ok((!header.is_last).then_some((header.offset as u64, data)))
}
