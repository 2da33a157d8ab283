language: "pt"
answer_in: "Responda em português."
answer_in_out: "Responda em português:"
example_prompt: "Dê uma dica para manter o pão fresco."
example_answer: "Embrulhe o pão em um pano limpo e guarde-o em um lugar fresco e seco. Assim ele continua macio por vários dias."
example_sentence: "As crianças estão brincando no jardim atrás da casa."
translate: "Traduzir {source} para {target}:"
names: {"en": "inglês", "fr": "francês", "de": "alemão", "sv": "sueco", "zh": "chinês", "ja": "japonês", "ko": "coreano", "ar": "árabe", "es": "espanhol", "pt": "português", "vi": "vietnamita", "ru": "russo", "hi": "hindi", "tr": "turco", "it": "italiano", "id": "indonésio"}
