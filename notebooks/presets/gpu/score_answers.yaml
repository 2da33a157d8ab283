# Name your file with -p answers_file. For translations, add -p metrics on_target,bleu,comet.
confusion: true
