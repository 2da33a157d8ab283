data: flores
styles: [basic, basic_en]
dev_size: 16
test_size: 30
beam_size: 4
max_new_tokens: 48
