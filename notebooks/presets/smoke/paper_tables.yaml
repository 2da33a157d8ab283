detector: langdetect
