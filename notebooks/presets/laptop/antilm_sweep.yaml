data: flores
styles: [basic, basic_en]
dev_size: 20
test_size: 30
beam_size: 5
max_new_tokens: 48
