//! The fields of HDFS's messages that `hdfs_open_block` needs. The numbers are those of Hadoop's
//! `hdfs.proto`, `datatransfer.proto` and its two client protocols.

use prost::Message;

#[derive(Message)]
pub struct LocationsRequest {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub length: u64,
}

#[derive(Message)]
pub struct LocationsReply {
    #[prost(message, required, tag = 1)]
    pub locations: Locations,
}

#[derive(Message)]
pub struct Locations {
    /// Leaves out a block that is being written.
    #[prost(uint64, required, tag = 1)]
    pub file_length: u64,
    #[prost(message, optional, tag = 4)]
    pub last_block: Option<LocatedBlock>,
    #[prost(bool, required, tag = 5)]
    pub is_last_block_complete: bool,
    #[prost(bytes, optional, tag = 7)]
    pub erasure_coding: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct LocatedBlock {
    /// Encoded, since it is only passed on.
    #[prost(bytes, required, tag = 1)]
    pub block: Vec<u8>,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(message, repeated, tag = 3)]
    pub replicas: Vec<Replica>,
    #[prost(message, required, tag = 5)]
    pub token: Token,
}

#[derive(Message)]
pub struct Replica {
    #[prost(message, required, tag = 1)]
    pub node: DataNode,
}

#[derive(Message)]
pub struct DataNode {
    #[prost(string, required, tag = 1)]
    pub address: String,
    #[prost(string, required, tag = 2)]
    pub host_name: String,
    #[prost(uint32, required, tag = 4)]
    pub transfer_port: u32,
    #[prost(uint32, required, tag = 6)]
    pub rpc_port: u32,
}

#[derive(Clone, Message)]
pub struct Token {
    #[prost(bytes, required, tag = 1)]
    pub identifier: Vec<u8>,
    #[prost(bytes, required, tag = 2)]
    pub password: Vec<u8>,
    #[prost(string, required, tag = 3)]
    pub kind: String,
    #[prost(string, required, tag = 4)]
    pub service: String,
}

/// Asks for a replica's visible length, and with a token is the header of a read.
#[derive(Message)]
pub struct BlockRequest {
    #[prost(bytes, required, tag = 1)]
    pub block: Vec<u8>,
    #[prost(message, optional, tag = 2)]
    pub token: Option<Token>,
}

#[derive(Message)]
pub struct VisibleLength {
    #[prost(uint64, required, tag = 1)]
    pub length: u64,
}

#[derive(Message)]
pub struct ReadRequest {
    #[prost(message, required, tag = 1)]
    pub header: ClientHeader,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub length: u64,
}

#[derive(Message)]
pub struct ClientHeader {
    #[prost(message, required, tag = 1)]
    pub block: BlockRequest,
    #[prost(string, required, tag = 2)]
    pub client_name: String,
}

#[derive(Message)]
pub struct ReadReply {
    /// 0 for success.
    #[prost(int32, required, tag = 1)]
    pub status: i32,
    #[prost(message, required, tag = 4)]
    pub checksums: ChecksumInfo,
    #[prost(string, required, tag = 5)]
    pub message: String,
}

#[derive(Message)]
pub struct ChecksumInfo {
    #[prost(message, required, tag = 1)]
    pub checksum: Checksum,
}

#[derive(Message)]
pub struct Checksum {
    /// 0 for none, 1 for CRC-32 and 2 for CRC-32C.
    #[prost(int32, required, tag = 1)]
    pub kind: i32,
    #[prost(uint32, required, tag = 2)]
    pub chunk_size: u32,
}

#[derive(Message)]
pub struct PacketHeader {
    #[prost(sfixed64, required, tag = 1)]
    pub offset: i64,
    #[prost(bool, required, tag = 3)]
    pub is_last: bool,
    #[prost(sfixed32, required, tag = 4)]
    pub data_length: i32,
}
