data: vicuna
languages: [fr, de, es, pt, en]
dev_size: 3
test_size: 12
styles: [ELP]
translation_data: flores
translation_dev_size: 2
translation_test_size: 6
max_new_tokens: 32
