language: "fr"
answer_in: "Répondre en français."
answer_in_out: "Répondre en français:"
example_prompt: "Donne un conseil pour garder le pain frais."
example_answer: "Enveloppez le pain dans un linge propre et gardez-le dans un endroit frais et sec. Il reste ainsi moelleux pendant plusieurs jours."
example_sentence: "Les enfants jouent dans le jardin derrière la maison."
translate: "Traduire du {source} vers {target}:"
names: {"en": "l'anglais", "fr": "français", "de": "l'allemand", "sv": "le suédois", "zh": "le chinois", "ja": "le japonais", "ko": "le coréen", "ar": "l'arabe", "es": "l'espagnol", "pt": "le portugais", "vi": "le vietnamien", "ru": "le russe", "hi": "le hindi", "tr": "le turc", "it": "l'italien", "id": "l'indonésien"}
