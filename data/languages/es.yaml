language: "es"
answer_in: "Responde en español."
answer_in_out: "Responde en español:"
example_prompt: "Da un consejo para mantener el pan fresco."
example_answer: "Envuelve el pan en un paño limpio y guárdalo en un lugar fresco y seco. Así se mantiene tierno durante varios días."
example_sentence: "Los niños están jugando en el jardín detrás de la casa."
translate: "Traducir del {source} al {target}:"
names: {"en": "inglés", "fr": "francés", "de": "alemán", "sv": "sueco", "zh": "chino", "ja": "japonés", "ko": "coreano", "ar": "árabe", "es": "español", "pt": "portugués", "vi": "vietnamita", "ru": "ruso", "hi": "hindi", "tr": "turco", "it": "italiano", "id": "indonesio"}
