language: "vi"
answer_in: "Hãy trả lời bằng tiếng Việt."
answer_in_out: "Hãy trả lời bằng tiếng Việt:"
example_prompt: "Hãy cho một mẹo để giữ bánh mì luôn tươi ngon."
example_answer: "Hãy bọc bánh mì trong một chiếc khăn sạch và để ở nơi khô ráo, thoáng mát. Nhờ vậy bánh sẽ vẫn mềm trong vài ngày."
example_sentence: "Bọn trẻ đang chơi trong khu vườn sau nhà."
translate: "Dịch từ {source} sang {target}:"
names: {"en": "tiếng Anh", "fr": "tiếng Pháp", "de": "tiếng Đức", "sv": "tiếng Thụy Điển", "zh": "tiếng Trung", "ja": "tiếng Nhật", "ko": "tiếng Hàn", "ar": "tiếng Ả Rập", "es": "tiếng Tây Ban Nha", "pt": "tiếng Bồ Đào Nha", "vi": "tiếng Việt", "ru": "tiếng Nga", "hi": "tiếng Hindi", "tr": "tiếng Thổ Nhĩ Kỳ", "it": "tiếng Ý", "id": "tiếng Indonesia"}
