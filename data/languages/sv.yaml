language: "sv"
answer_in: "Svara på svenska."
answer_in_out: "Svara på svenska:"
example_prompt: "Ge ett tips på hur man håller bröd färskt."
example_answer: "Linda in brödet i en ren duk och förvara det svalt och torrt. Då håller det sig mjukt i flera dagar."
example_sentence: "Barnen leker i trädgården bakom huset."
translate: "Översätt från {source} till {target}:"
names: {"en": "engelska", "fr": "franska", "de": "tyska", "sv": "svenska", "zh": "kinesiska", "ja": "japanska", "ko": "koreanska", "ar": "arabiska", "es": "spanska", "pt": "portugisiska", "vi": "vietnamesiska", "ru": "ryska", "hi": "hindi", "tr": "turkiska", "it": "italienska", "id": "indonesiska"}
