"""What a nucleus is, in memory, in a slide's journal and in label files: runs, outlines and regions."""
