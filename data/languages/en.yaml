language: "en"
answer_in: "Answer in English."
answer_in_out: "Answer in English:"
example_prompt: "Give one tip for keeping bread fresh."
example_answer: "Wrap the bread in a clean cloth and keep it somewhere cool and dry. That way it stays soft for several days."
example_sentence: "The children are playing in the garden behind the house."
translate: "Translate {source} to {target}:"
names: {"en": "English", "fr": "French", "de": "German", "sv": "Swedish", "zh": "Chinese", "ja": "Japanese", "ko": "Korean", "ar": "Arabic", "es": "Spanish", "pt": "Portuguese", "vi": "Vietnamese", "ru": "Russian", "hi": "Hindi", "tr": "Turkish", "it": "Italian", "id": "Indonesian"}
