# Name your file with -p answers_file.
confusion: true
