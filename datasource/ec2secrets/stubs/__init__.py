"""The public user-data that says where a payload is, and the stream that its chunks hold."""
