"""The session on disk, as a folder, a bundle or a bare log, and its one reader."""
