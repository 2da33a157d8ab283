language: "it"
answer_in: "Rispondi in italiano."
answer_in_out: "Rispondi in italiano:"
example_prompt: "Dai un consiglio per mantenere il pane fresco."
example_answer: "Avvolgi il pane in un panno pulito e conservalo in un luogo fresco e asciutto. Così resta morbido per diversi giorni."
example_sentence: "I bambini giocano nel giardino dietro la casa."
translate: "Tradurre da {source} a {target}:"
names: {"en": "inglese", "fr": "francese", "de": "tedesco", "sv": "svedese", "zh": "cinese", "ja": "giapponese", "ko": "coreano", "ar": "arabo", "es": "spagnolo", "pt": "portoghese", "vi": "vietnamita", "ru": "russo", "hi": "hindi", "tr": "turco", "it": "italiano", "id": "indonesiano"}
