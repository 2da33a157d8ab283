data: vicuna
languages: [fr, de, es, pt, zh]
dev_size: 4
test_size: 14
english_data: vicuna
crosslingual_data: lcb_crosslingual
sentence_data: flores
steering_size: 20
