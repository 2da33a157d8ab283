# Name your file with -p answers_file.
detector: langdetect
