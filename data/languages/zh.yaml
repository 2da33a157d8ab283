language: "zh"
answer_in: "请用中文回答。"
answer_in_out: "请用中文回答："
example_prompt: "请给出一个让面包保持新鲜的建议。"
example_answer: "用干净的布把面包包好，放在阴凉干燥的地方。这样面包可以好几天都保持松软。"
example_sentence: "孩子们正在房子后面的花园里玩耍。"
translate: "将{source}翻译成{target}："
names: {"en": "英语", "fr": "法语", "de": "德语", "sv": "瑞典语", "zh": "中文", "ja": "日语", "ko": "韩语", "ar": "阿拉伯语", "es": "西班牙语", "pt": "葡萄牙语", "vi": "越南语", "ru": "俄语", "hi": "印地语", "tr": "土耳其语", "it": "意大利语", "id": "印度尼西亚语"}
