"""The gRPC service and its clients. `proto/ncg/v1/ncg.proto` is the contract between them.

server     the process: listening, reloading, draining      client, async_client  the two ways to wait
handlers   what happens to every call                       exchanges             what to send, and when to retry
servicer   what each method does                            connection, uploads   where to send it, and as what
"""
