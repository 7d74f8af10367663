"""I/O links: serial ports, sockets and files, as sources and as targets."""
