language: "tr"
answer_in: "Türkçe cevap ver."
answer_in_out: "Türkçe cevap ver:"
example_prompt: "Ekmeği taze tutmak için bir ipucu ver."
example_answer: "Ekmeği temiz bir beze sarın ve serin, kuru bir yerde saklayın. Böylece birkaç gün yumuşak kalır."
example_sentence: "Çocuklar evin arkasındaki bahçede oynuyor."
translate: "{source} metni {target} diline çevirin:"
names: {"en": "İngilizce", "fr": "Fransızca", "de": "Almanca", "sv": "İsveççe", "zh": "Çince", "ja": "Japonca", "ko": "Korece", "ar": "Arapça", "es": "İspanyolca", "pt": "Portekizce", "vi": "Vietnamca", "ru": "Rusça", "hi": "Hintçe", "tr": "Türkçe", "it": "İtalyanca", "id": "Endonezce"}
