data: vicuna
size: 10
translation_data: flores
translation_size: 30
