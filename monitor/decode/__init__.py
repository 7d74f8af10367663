"""Decoding of a byte stream into epochs.

`framing` splits a source's bytes into lines and binary messages, which adapters convert to `reports`. For
each receiver, `grouping` collects the sentences and reports of one fix time into a cycle, `timing` assigns
its time, and `receiver` converts it to an `Epoch`. `decoder` connects these stages for one source, and
`merging` combines the epochs of several receivers into one stream.
"""
