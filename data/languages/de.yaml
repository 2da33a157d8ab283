language: "de"
answer_in: "Antworte auf Deutsch."
answer_in_out: "Antworte auf Deutsch:"
example_prompt: "Gib einen Tipp, wie man Brot frisch hält."
example_answer: "Wickle das Brot in ein sauberes Tuch und bewahre es kühl und trocken auf. So bleibt es mehrere Tage lang weich."
example_sentence: "Die Kinder spielen im Garten hinter dem Haus."
translate: "Übersetzen Sie vom {source} ins {target}:"
names: {"en": "Englische", "fr": "Französische", "de": "Deutschen", "sv": "Schwedische", "zh": "Chinesische", "ja": "Japanische", "ko": "Koreanische", "ar": "Arabische", "es": "Spanische", "pt": "Portugiesische", "vi": "Vietnamesische", "ru": "Russische", "hi": "Hindi", "tr": "Türkische", "it": "Italienische", "id": "Indonesische"}
