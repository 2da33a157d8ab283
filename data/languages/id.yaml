language: "id"
answer_in: "Jawablah dalam bahasa Indonesia."
answer_in_out: "Jawablah dalam bahasa Indonesia:"
example_prompt: "Berikan satu kiat agar roti tetap segar."
example_answer: "Bungkus roti dengan kain bersih dan simpan di tempat yang sejuk dan kering. Dengan begitu roti tetap lembut selama beberapa hari."
example_sentence: "Anak-anak sedang bermain di kebun di belakang rumah."
translate: "Terjemahkan dari {source} ke {target}:"
names: {"en": "bahasa Inggris", "fr": "bahasa Prancis", "de": "bahasa Jerman", "sv": "bahasa Swedia", "zh": "bahasa Mandarin", "ja": "bahasa Jepang", "ko": "bahasa Korea", "ar": "bahasa Arab", "es": "bahasa Spanyol", "pt": "bahasa Portugis", "vi": "bahasa Vietnam", "ru": "bahasa Rusia", "hi": "bahasa Hindi", "tr": "bahasa Turki", "it": "bahasa Italia", "id": "bahasa Indonesia"}
