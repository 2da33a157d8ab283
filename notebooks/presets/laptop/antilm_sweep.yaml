data: flores
styles: [basic, basic_en]
dev_size: 14
test_size: 30
beam_size: 3
max_new_tokens: 48
