# The words with which users ask for a language, for lib/ontarget/verdicts/asking.py. Model-written.
#
# Each value is a regular expression, or a list of them, in lower case. Accents do not count. X stands for a language's
# name without its ending, and Q for a quotation. The names come from CLDR.
#
# unspaced   true if words are not parted by spaces, or take prefixes. Otherwise a pattern matches whole words
# ending     what may follow a name's stem. It is cut off CLDR's names, unless `cut` says what is
# names      names that CLDR lacks
# and        what joins two names
# but        what parts two clauses, as `and` and a comma do
# in         the name as the medium: "in French". It is a request beside `answer` or `write`, or with only `filler`
# into       the name as a goal. It is a request beside `translate`
# asks       a request by itself: "switch to French"
# mention    not a request after all
# aside      in the name's clause: what is to be in that language is not the answer, but code comments or the like
# subject    words of that language are the subject;  study: no, advice on learning it is
# not        turns a request into a refusal
# enough     a refusal by itself: "no more French"
# always     the request stands for later turns;  once: it does not
# if         opens a condition
# same       asks for the user's own language
# pasted     before a colon or on a first line, says that material follows
# dear       opens a letter, which is material even without a colon
# wonders    asks about a quotation, or about words of another script on the same line

en:
  names: {mandarin: zh, mandarin chinese: zh, farsi: fa, tagalog: fil, castilian: es, hinglish: hi-Latn, chinese (traditional): zh-Hant, chinese (simplified): zh-Hans}
  and: (and|or|as well as|and then|and also)( in(to)?)?
  in: >-
    (in|using|with only)( (the|only|just|both|all|entirely|purely|strictly|plain|simple|easy|basic|clear|good|proper|correct|perfect|fluent|natural|native|formal|informal|casual|polite|colloquial|conversational|professional|business|academic|modern|standard|pure|american|british|us|uk|canadian|brazilian|european|mexican|swiss|egyptian|taiwanese|[abc][12])(-level)?){0,3}
    X(?=\s*($|[^\w\s'-]|- |\d|Q)|
    (language|only|please|pls|plz|thanks|thx|thank|now|too|again|instead|about|on|of|for|from|to|at|as|in|by|with|without|and|or|but|so|if|even|unless|until|because|since|that|this|these|which|what|whatever|why|how|who|when|whenever|where|whether|while|a|an|the|my|your|all|no|not|regardless|irrespective|throughout|though|rather|going|anymore|any|always|i|is|are|can|could|one|two|three|four|five|ten|some|\w+ly|(?!cook|paint|speak|writ|learn|teach|garden|cloth|bank|manufactur|build|wedd|market|engineer|spell|din|hous|farm|liv|board|fight|film)\w+ing)\b)|(write|draft|compose|give me) an? (\w+ )?X (e-?mail|letter|essay|summary|paragraph|text|message|reply|answer)
  into: (in|into|to)( \w+){0,2} X(?! (to|into) | (culture|law|market|cuisine|society)\b)|(give|provide|write|need|want|make|create)( \w+){1,2} X (version|translation)|^\W*X (version|translation)
  answer:
    - (^\W*|[,;:(-] ?|\b(please|pls|plz|kindly|strictly|exclusively|briefly|you|u|and|but|then|now|just|only|always|also|so|must|should|shall|will|can we|could we|let's|let us|(you|sure|remember|need|have|forget|is|are) to|don't|not|never|on|mind|keep|stop|quit|start|try) )(answer|reply|respond|speak|talk|chat|continue|communicate|converse|stay|proceed|get back)(ing)?|if you (wrote|answered|replied|responded|spoke)|let's (do|try|keep)
    - (your|the|all|every|each|an?|entire|whole)( \w+){0,2} (answers?|repl(y|ies)|responses?|outputs?|conversation)(?! (was|were|came|is (?!to)))
    - ^\W*(answers|replies|responses?|output)|(answer|reply|respond) (only )?in X
  write:
    - (^\W*|[,;:(-] ?|\b(\w+ly|please|pls|plz|you|u|and|but|then|now|just|always|also|so|must|should|will|(you|sure|remember|need|is|are|task|job) to|help me|don't|not|never|on|mind|keep|stop) )((re-?)?writ(e|ing)|explain|describe|summari[sz]e|tell|give|say|repeat|put|make|do (it|this|that|so|the|everything)|draft|compose|create|generate|produce|provide|prepare|craft|list|outline|present|rephrase|paraphrase|reword|express|keep|send|output|return|deliver|develop|design|invent|come up|discuss|compare|define|elaborate|narrate|construct|formulate|render|redo|expand|share|show|help|greet|ask me|address|solve|edit|format|introduce|plan)
    - (must|should|shall|will|to|needs? to|has to|can (it|this|that))( \w+ly| all| only| always)? be|(want|need|like|prefer|have|get|love) (it|this|that|them|everything|an?|the)\b(?! (book|film|movie|song|class|course|exam|test|degree|job|interview|meeting))|(please|pls|plz)\W*$
    - (be|^\W*(include|output|add) .*) written in X|\d+ (words|sentences|paragraphs) in X|^\W*(?!\w+(ed|ing|s)\b)\w+ (only )?in X
  translate: (?<!\b(i|we|they|how to|how do i|(take|cost|hard|difficult)s? to) )translat(e|ing)|translations?(?! (was|is|were))|X version|convert|turn (it|this|that)|render|locali[sz]e|(change|rewrite) (it|this|that|the following)
  asks:
    - (^\W*|[,;:(] ?|\b(please|pls|you|(you|we) (can|may|could)|and|but|then|now|just|only|always|must|should|we|let's|you to|don't|not|never|mind|stop|keep|on) )(us(e|ing)|speak(ing)?|talk|write|(switch(ing)?|go|change|revert|return|stick|default)( back| over)? (to|with)|back to)( only| just| both| the| plain| simple| formal| american| british| brazilian){0,2} X(?=\s*($|[^\w\s'-])| (language|only|please|now|again|instead|for|from|to|in|with|and|as|when|at|so|throughout|anymore|exclusively|unless|even)\b)
    - (^\W*|[,;:(] ?)(only |just |now )?X,? (only|please|pls|plz)(?=\s*($|[^\w\s]))|^\W*(only|no more|no|not) X(?=,? please|\W*$)
    - (^\W*|[,({] ?|\b(output|response|reply|answer|target|preferred) )language( is| should be| must be)?[ :=]+X(?!\s\w)
    - (not|\w+n't|never) (use|\w+ in) any (other )?language (but|except|other than|besides) X|i (said|asked for) X(?! \w)
    - your (answers?|repl(y|ies)|responses?)( (must|should|has to|have to) be| to) X(?! \w)
    - i (only (speak|understand|read)|(speak|understand|read) only|(would |'d )?prefer) X(?! \w)
  filler: please|pls|plz|now|but|and|only|just|again|also|this time|instead|ok|okay|no|yes|sorry|thanks|thank you|same|thing|the|it|that|this|all|everything|always|too|if possible|once more|one more time|not|from now on|language|i said
  mention:
    - (?<!(answer|response|reply|output|it|everything) )(is|are|was|were|been|books?|novels?|documents?)( \w+ly)? written in X
    - (published|spoken|taught|printed|sung|recorded|available|fluent|conducted|filmed|originally|known|called|named|used|found|degree|major(ing)?|course|class|interested|proficien\w+|fluency|skills?) (only |entirely )?in X
    - \b(i|we|they|he|she|people|who|users?|customers?|someone|students?|(my|our|his|her) \w+)(?<!\b(can|could|shall|should) we)( (always|often|usually|only|never|also|can|can't|cannot|don't|do not|will|am|are|is|'m|was|were|have|had|has))* ((?!need)\w+ed|wrote|read|spoke|saw|got|sent|\w+ing|(writ|speak|talk|ask|think|typ|text|answer|respond|repl|dream)(e|y|es|ies|s)?)( (?!you|and|but|to\b)\w+){0,4} in X
    - (of|for|at|about) (?!\w*thing|morning|evening|spring)\w+ing in X|(learn\w*|how|able|ways?|try\w*|tries|hard|difficult|afraid) (to|do i|can i) \w+( \w+){0,2} (in )?X
    - \b(this|that|following|these|attached|given|below|above) (\w+ ){0,2}(is|are|was|were) (\w+ )?in X|(is|are|was|were) (\w+ )?in X (or|and) (if|whether)|whether .* in X|(was|were) in X
    - (my|our|his|her|their) ((?!answer|repl|respons|question)\w+ (should|must|will|would|can|keeps?)( \w+){1,3}|\w+ing) in X|(told|asked|wants?|expects?) (us|me|them|him|her) to .* X|^why (does|do|did|is)(?! you) .* X
    - in X (that|which) (i|we|you|he|she|they|my) (\w+ed|read|wrote|got|saw|bought|found|sent)
    - (recommend|suggest|find|name) .*(books?|films?|movies?|songs?|podcasts?|shows?|novels?|series) in X|(books|films|movies|songs|podcasts|novels|resources|channels) in X
  subject:
    - how (do|does|would|can|could|should|to|is|are)\b.{0,12}\b(say|spell|pronounce|write|call|greet|ask|count|conjugate|express|translate).* (in|into|to)( \w+)? X|ways? (to|of) say(ing)?.* X
    - what('s| is| are| does| do| would)\b(?!.*\b(answer|reply|respond|explain)\b)[^,(]* in X\W*$|(means?|meaning of .*|called|said|pronounced) in X|^\W*in X, (how|what|why|when|is|does)|the X for
    - (?<![\d-] ?|own |hundred )(words?|phrases?|expressions?|idioms?|proverbs?|sayings?|greetings?|terms?(?<!simple terms)|verbs?|nouns?|adjectives?|pronouns?|tenses?|subjunctive|grammar|vocabulary|numbers|alphabet|synonyms?|equivalents?|slang|names?|title|few \w+)( (for|of|like) \S+( \S+)?| Q)? (in|from) X
    - X (words?|phrases?|expressions?|idioms?|proverbs?|sayings|greetings?|poems?|haikus?|songs?|terms?|verbs?|nouns?|adjectives?|pronouns?|particles?|tenses?|subjunctive|grammar|vocabulary|pronunciation|spelling|alphabet|characters?|equivalents?|slang|lessons?|tutor|sentences?(?!.* (in)?to )|translations?|quotes?|lyrics)
    - (teach(es|ing)? (me|us)|practi[sc](e|ing)|correct my|help me learn|quiz me (on|in))( some| my| basic)? X|you are an? (\w+ )?X (language )?teacher|(difference between|plurals?|conjugat\w+|word order) .*in X
  not:
    - (not|\w+n't|dont|never|stop|quit|avoid|no more|no longer|no|instead of|rather than|without|(?<!(not|n't|never) (use|\w+ in) )(anything|any language) (but|except|other than))( ((answer|reply|respond|speak|talk|explain)(ing)?|(us|writ|translat|continu)(e|ing)|want|need|it|this|that|me|back|to|in|into|any|the|be|have|ever)){0,5} X
    - ^why (are|do|did) you .* X
  always: always|from now|from here|going forward|henceforth|(every|all|each|any)( of)?( your| my| future| further)* (answers?|repl\w+|responses?|messages?)|(everything|whatever|anything) (that )?i|rest of (this|the|our)|until i|in (the )?future
  once: this (one|time|once|question)|just once|(next|following) (question|one)|that again
  if: (?<!even )(if|when|whenever)
  same: in (the same language|(my|their|the \w+'s)( own)? language|(the|whatever|whichever) language (of|that|in which|used|i|the|they))|(match|mirror|use) (the \w+'s|my|their) language|(?<!(not|n't|never) )(match|mirror|follow|use|adapt to) the language (of (the|each) (user|customer|client|question|message|query|input)|used|(that )?(the \w+|they) (writ|us|speak)\w*)|detect .*language,? and (reply|respond|answer) in (it|that language|kind)|(unless|switch (\w+ )?(if|when)) .{0,30}(writes?|speaks?|uses?|asks? in|is in)\b.{0,12} (another|a different) language
  pasted: summari[sz]e|tl;dr|translate|proofread|classify|(this|following|these|that|the|an?|my) (\w+ )?(e-?mails?|messages?|letter|text|review|passage|article|note|post|comment|ticket|log|transcript|document|paragraph|sentence|prompt)|(wrote|says|said)(?![^.]*\.)|mean
  but: but|whereas|while
  enough: (^\W*|[,;] ?|\b(that's|that is|ok|okay|please|can|now|let's) )(enough|stop|quit|drop|no more)( with| of)?( the)? X(?=\s*($|[^\w\s'-])| (now|please|for|thanks|already)\b)
  aside: (code|inline) comments|comments in (the |your )?code|docstrings|identifiers|(variable|function|file) names|commit messages|search queries|tool calls|^\W*((but|and|always|please|you (may|can|should)) )*(think|reason)( \w+ly)? in X
  wonders: what|how|why|mean(s|ing)?|explain|difference|pronounce|who|when (do|to|should)|tell me|i|me|my
  study: (tips|advice|best way|how (long|can i|do i|should i|to))\b.{0,20} (study|learn|improve)(ing)?
  dear: dear|hi|hello

fr:
  cut: $
  ending: e?s?
  names: {mandarin: zh, farsi: fa, bengali: bn, pendjabi: pa, punjabi: pa}
  and: (et|ou)( en)?
  in: (en|dans un)( langue| bon)? Xe?
  into: (en|vers l[e']|vers la langue) ?Xe?
  answer: reponds|repond|repondes|repondi?ez|exprime-toi|exprimez-vous|repondre|reponses?|repondras|parle-moi|parlez|parlons|me parler|continu(e|ez|ons|er)|discutons
  write: (re)?ecri(s|vez|re)|redige[zr]?|explique[zr]?|decri(s|vez|re)|resume[zr]?|dis|dites|dire|donne[zr]?|raconte[zr]?|fais|faites|faire|refais|reformule[zr]?|compose[zr]?|cree[zr]?|genere[zr]?|presente[zr]?|propose[zr]?|fourni(s|ssez|r)|repete[zr]?|mets|mettez|(doit|doivent|devra|devrait|devront) (\w+ )?etre|je (le |la )?(veux|voudrais)|j'aimerais|s'il (te|vous) plait|stp|svp|envoie|envoyez
  translate: tradui(s|sez|re)|traduction
  asks: (utilise[zr]?|emploie|employez|(re)?pass(e|ez|ons|er) (a|au|en)|reviens (a|au|en)|revenons (a|au|en))( uniquement| seulement| pas| plus)?( l'| le | la langue | )Xe?|(^\W*|, )parle (en )?X|^\W*langue( de (la )?reponse)? ?:\s*X
  filler: s'il (te|vous) plait|stp|svp|merci|mais|et|maintenant|seulement|uniquement|plutot|aussi|la meme chose|pareil|cette fois|non|oui|pas|tout|toujours
  mention:
    - (j'ai|il a|elle a|on a|ils ont|m'a|etait|etaient|je (parle|lis|reve|pense)|j'ecris|apprendre a|(?<!etre |soit )(ecrit|publie|disponible)e?s?(?= en X)|cours|licence|niveau|nul|bon)( (?!et\b|mais)[\w']+){0,4} en X
    - (livres|films|series|chansons|podcasts|progresser|ameliorer|penser|entretien) en X
  subject: comment (\w+ )?(dit|dire|ecrit|prononce|traduit|appelle).* X|(veut dire|signifie|se dit).* X(e|s|es)?|(?<!\d )(mots?|expressions?|verbes?|grammaire|proverbes?|termes?|vocabulaire|subjonctif)( Q)? (en )?X(e|s|es)?|(apprends|enseigne)-moi l[e'] ?X
  not: (pas|jamais|plus|arrete de|arretez de|au lieu d[eu]|plutot qu|sans)( (?!autre|que|et\b|mais)\w+){0,2}[ '](l')?X
  always: toujours|desormais|dorenavant|a partir de maintenant|a l'avenir|toutes (tes|vos) reponses
  once: cette fois|cette question
  if: (?<!meme )(si|quand|lorsque)
  same: dans (la meme langue|la langue d\w+|ma langue|sa langue)|sauf si .{0,30}(ecrit|parle).{0,12} autre langue|adapte\S* a la langue
  pasted: resume[zr]?|tradui\w+|corrige[zr]?|(ce|cet|cette|le|la) (texte|message|mail|e-mail|courriel|lettre|article|phrase|avis)|suivante?
  but: mais
  enough: (^\W*|, )(assez d[e']|ca suffit,?( avec)? l[e']|arrete[z]?( avec)? l[e']|plus d[e']|fini l[e']) ?X(?= ?($|[^\w\s])| (merci|maintenant|s'il|stp|svp))
  aside: commentaires (de|du|dans le) code|noms de variables|requetes de recherche
  wonders: signifie|veut dire|comment (on|se|dit)|pourquoi|quoi|quelle?
  study: (conseils|comment|meilleure facon)\b.{0,20} (apprendre|etudier|ameliorer)
  dear: cher|chere|bonjour|madame|monsieur

de:
  ending: (e[nmrs]?)?
  names: {mandarin: zh, farsi: fa, traditionellem chinesisch: zh-Hant}
  and: (und|oder|als auch)( auf| in)?
  in: (auf|in)( (einfachem|gutem|leichtem|klarem|formellem))? X|in (der )?Xe[rn] sprache|im Xen(?= ?[.!]?$)
  into: (ins|in das|auf|in|nach|zu|in die) Xe?
  answer: (be)?antworte(n|st)?|antwort|sprich|sprechen (sie|wir)|rede|reden (sie|wir)|lass uns|weiter(machen)?|kommuniziere
  write: schreibe?|schreiben sie|(verfass|erklar|erlauter|beschreib|erzahl|formulier|erstell|wiederhol|nenn|generier)(e|en)?|fasse?|fassen sie|gib|geben sie|sage?|mache?|(kannst|konntest|wurdest) du|konn(t)?en sie|bitte|geht (das|es)|(soll|muss|sollte) .* sein|hatte gern|mochte (es|das|die|den|eine?n?)|schicke?
  translate: ubersetz(e|en|ung)?|ubertrage?
  asks: (sprich|sprechen sie|rede|verwende|benutze|nutze|verwenden sie|(lass|lasst) uns|wechsle|wechsel|zuruck)( (bitte|nur|ab|jetzt|wieder|mit|mir|zu|auf|kein|nicht|mehr|ausschliesslich))* X|^\W*(antwort)?sprache ?:\s*X|^\W*X,? bitte|^\W*(bitte|ab jetzt)( (nur|noch|wieder|kein))* X\W*$
  filler: bitte|danke|aber|und|jetzt|nun|nur|nochmal|noch einmal|das|gleiche|dasselbe|auch|lieber|nein|ja|nicht|diesmal|immer|wieder|alles
  mention: (ich (habe|lese|spreche|schreibe|rede|lerne)|wir haben|hat|hatte(?!.* gern)|war|waren|schreibt|spricht|redet|antwortet|(das|es|er|sie|buch|text) ist|man|note|bucher|filme|serien)( (?!und|aber|bitte)\w+){0,5} (auf|in) X|(buch|film|ich) (auf|in) X
  subject: wie (sagt|schreibt|spricht|nennt|heisst|sage).* X(en)?|was (heisst|bedeutet|bedeuten|ist).* (auf X|im Xen|X(e|en) (wort|ausdruck))|X(e[nrs]?) (wort|worter|ausdruck\w*|redewendung\w*|begriffe?|grammatik|vokabeln|verb\w*|sprichw\w+)|(bring|bringe) mir X|im Xen
  not: (nicht|nie|niemals|kein|statt|anstatt|hor auf,?)( (?!nur|sondern|und)\w+){0,2} X
  always: immer|stets|ab (jetzt|sofort)|von (nun|jetzt) an|kunftig|in zukunft
  once: diesmal|dieses mal|diese frage
  if: (?<!auch |selbst )(wenn|falls)
  same: in (der(selben| gleichen) sprache|der sprache|meiner sprache)|(ausser|es sei denn).{0,40} anderen sprache|passe? dich der sprache
  pasted: fasse?|zusammen\w*|ubersetz\w*|korrigier\w*|(dies\w+|folgende\w*) (text|nachricht|e-?mail|mail|brief|artikel|satz)
  but: aber|sondern
  enough: (^\W*|, |bitte |jetzt )(kein X mehr|(genug|schluss mit|hor auf mit)( dem)? X(?= ?($|[^\w\s])| (jetzt|bitte|danke|fur)))
  aside: code-?kommentare|kommentare im code|variablennamen|bezeichner|suchanfragen
  wonders: bedeutet|heisst|wie|warum|was ist
  study: tipps.* lernen|wie (lerne|verbessere) ich
  dear: sehr geehrter?|lieber?|hallo

es:
  cut: o$
  ending: (a|o|e)?s?
  names: {castellano: es, mandarín: zh, farsi: fa, holandés: nl}
  and: (y|e|o|como)( en| al)?
  in: (en|usando( solo)?( el)?)( (el )?idioma| lengua| un)? X[aoe]?
  into: (al|a|en)( idioma)? X[aoe]?
  answer: (respond|contest)(e|a|er|ar|as|es)(me|lo)?|respuestas?|(habla|hable)(me|mos)|hablarme|hables|sigamos|continua|continuemos|(^\W*|favor )habla
  write: (re)?(escrib|redact|explic|expliqu|describ|resum|cuent|gener|cre|repit|repet|elabor|proporcion|present|reformul)(e|a|ir|ar|as)(me|nos)?(l[oa])?|di(me)?(lo)?|dame(lo)?|darme|decir(me)?(lo)?|haz(me)?(lo)?|hacer(lo)?|ponlo|debe (estar|ser)|(lo |la )?(quiero|necesito|quisiera)(?! (aprender|hablar|mejorar))|por favor|porfa|(manda|envia)me
  translate: traduc(e|ir|cion)(me)?(l[oa])?|traduzca\w*|pasa(lo)?
  asks: (usa|uses|utiliza|utilice|use|cambia (a|al)|cambiemos (a|al)|vuelve (a|al)|volvamos (a|al)|hablemos)( solo| unicamente)?( el)?( idioma)? X[aoe]?(?! (?!para|por|en|y)\w)|(^\W*|ahora )solo X[aoe]?\W*$|^\W*idioma( de respuesta)? ?:\s*X[aoe]?
  filler: por favor|porfa|gracias|pero|y|ahora|solo|mejor|tambien|lo mismo|otra vez|no|si|todo|siempre
  mention: (lei|vi|compre|recibi|escribio|hablaba|(mi|su) \w+ (me )?(habla|escribe|responde)|hablo|escribo|esta|estaba|(?<!estar |ser )escrit[oa]s?(?= en X)|aprender a|como \w+r)( (?!y\b|pero)\w+){0,3} en X[aoe]?|(libros|peliculas|series|canciones|mejorar|pensar|entrevista) en X[aoe]?
  subject: como (se )?(dice|digo|decir|pido|pregunto|escribe|pronuncia|llama|traduce).* X[aoe]?|(significan?|quiere decir).* X[aoe]?s?|(?<!\d )(palabras?|expresion(es)?|frases|verbos?|gramatica|modismos?|terminos?|vocabulario)( Q)? (en |del )?X[aoe]?s?|ensename X[aoe]?
  not: (no|nunca|deja de|en (vez|lugar) de|sin|nada de)( (?!solo|sino|y\b|otro|olvides)\w+){0,3} X[aoe]?
  always: siempre|a partir de ahora|de ahora en adelante|desde ahora|todas tus respuestas
  once: esta vez|esta pregunta
  if: (?<!incluso )(si|cuando)
  same: en (el mismo idioma|el idioma (del|que|en)|mi idioma|su idioma)|(a menos que|salvo que|excepto si) .{0,30}(escrib|habl)\w+ en otro idioma|adaptate al idioma
  pasted: resum\w+|traduc\w+|corrige|(este|esta|siguiente) (texto|mensaje|correo|carta|articulo|frase|oracion)
  but: pero|sino
  enough: (^\W*|, |ya )(basta( ya)? de|no mas|suficiente|deja el) X[aoe]?(?= ?($|[^\w\s])| (por|ya|gracias))
  aside: comentarios del? codigo|nombres de (las )?variables|consultas de busqueda
  wonders: significa|como|por que|que es
  study: (consejos|como|mejor (forma|manera))\b.{0,20} (aprender|estudiar|mejorar)
  dear: estimad[oa]s?|querid[oa]|hola

pt:
  cut: o$
  ending: (a|o|e)?s?
  names: {mandarim: zh}
  and: (e|ou)( em| para o)?
  in: (em|usando( apenas)?( o)?|no idioma|na lingua|em lingua) X[aoe]?
  into: (para|pra|pro|em|ao)( o| a lingua| o idioma)? X[aoe]?
  answer: respond(a|e|er|as)|respostas?|fale|fala comigo|falar comigo|converse|vamos (falar|conversar|continuar)|continue
  write: (re)?(escrev|redij|redig|expliqu|explic|descrev|resum|cont|ger|cri|repit|elabor|fornec|apresent)(a|e|er|ar|ir)|diga|diz|me de|faca|fazer|deve (estar|ser)|(quero|preciso|gostaria)(?! (de )?(aprender|falar|melhorar))|por favor|me (mand[ae]|envi[ae]|da|faz)|mande|envie
  translate: traduz(a|ir)?|traducao|passe
  asks: (use|usa|utilize|fale|mude para|volte (para|ao))( apenas| somente| so)?( o)? X[aoe]?(?! (?!para|por|n[ao]|comigo|e\b)\w)|^\W*idioma( da resposta)? ?:\s*X[aoe]?
  filler: por favor|pfv|obrigad[oa]|mas|e|agora|so|apenas|somente|tambem|de novo|nao|sim|tudo|sempre
  mention: (li|vi|comprei|recebi|escreveu|falava|falo|escrevo|esta|estava|(?<!estar |ser )escrit[oa]s?(?= em X)|aprender a|como \w+r)( (?!e\b|mas)\w+){0,3} em X[aoe]?|(livros|filmes|series|musicas|melhorar|pensar|entrevista) em X[aoe]?
  subject: como (se |e que se |eu )?(diz|digo|dizer|fala|escreve|pronuncia).* X[aoe]?|(significam?|quer dizer).* X[aoe]?s?|(?<!\d )(palavras?|express(ao|oes)|frases|verbos?|gramatica|termos?|vocabulario)( Q)? (em |do )?X[aoe]?s?|ensine X[aoe]?
  not: (nao|nunca|pare de|em vez de|sem)( (?!so\b|apenas|mas|e\b|outr|esqueca)\w+){0,3} X[aoe]?
  always: sempre|a partir de agora|de agora em diante|daqui (pra|para) frente
  once: desta vez|esta pergunta
  if: (?<!mesmo )(se|quando)
  same: n[oa] (mesm[oa] (idioma|lingua)|(idioma|lingua) d[oa]|meu idioma|minha lingua)|(a menos que|a nao ser que|exceto se) .{0,30}(escrev|fal)\w+ em outr[oa] (idioma|lingua)
  pasted: resum\w+|traduz\w*|corrija|(este|esta|esse|essa|seguinte) (texto|mensagem|e-?mail|carta|artigo|frase)
  but: mas
  enough: (^\W*|, )(chega de|basta de|pare? com o|para com o) X[aoe]?(?= ?($|[^\w\s])| (por|agora|obrigad))
  aside: comentarios d[eo] codigo|nomes d[ea]s? variaveis|consultas de (busca|pesquisa)
  wonders: significa|o que
  study: (dicas|como|melhor (forma|maneira))\b.{0,20} (aprender|estudar|melhorar)
  dear: prezad[oa]s?|olá

it:
  ending: "[aoei]?"
  names: {mandarino: zh}
  and: (e|ed|o|che)( in)?
  in: (in|usando( solo)? (l'|il)) ?(lingua )?X[aoei]?
  into: (in|all'|al|verso l') ?(lingua )?X[aoei]?
  answer: rispond(i|a|ere?|ete)(mi)?|rispost[ae]|parlami|parlarmi|parliamo|continua|continuiamo|(^\W*|favore )parla
  write: (ri)?scriv(i|a|ere?|ete)(mi|lo|melo)?|(spieg|raccont|cre|gener|present)(a|are|ar)(mi|lo|melo)?|(descriv|riassum|ripet|fornisc)(i|ere)(mi|lo)?|dimmi|dimmelo|dillo|dammi|fai|fammi|deve essere|(vorrei|voglio)(?! (imparare|parlare|migliorare))|per favore|per piacere|mandami|inviami
  translate: traduc(i|a|ete)(mi|lo|la)?|tradur(re|mi|lo)|traduzione
  asks: (usa|usare|utilizza|passa|passiamo|torna|torniamo)( solo)? (l'|il |all'|al )X[aoei]?|^\W*lingua ?:\s*X[aoei]?
  filler: per favore|per piacere|grazie|ma|e|ora|adesso|solo|anche|di nuovo|no|non|si|tutto|sempre
  mention: (ho|ha|hanno|era|parlo|scrivo|(?<!essere )scritt[oaie](?= in X)|imparare a|come \w+re)( (?!e\b|ma\b)\w+){0,4} in X[aoei]?|(libri|film|canzoni|migliorare|pensare|colloquio) in X[aoei]?
  subject: come (si )?(dice|dico|dire|scrive|pronuncia|traduce).* X[aoei]?|(significa(no)?|vuol dire).* X[aoei]?|(?<!\d )(parol[ae]|espression[ei]|verb[oi]|grammatica|termin[ei])( Q)? (in )?X[aoei]?|insegnami (l'|il )X[aoei]?
  not: (non|mai|smetti di|invece (di|che|dell)|senza)( (?!solo|ma\b|e\b|altr|dimentic)\w+){0,3}[ '](l')?X[aoei]?
  always: sempre|d'ora in (poi|avanti)|da (ora|adesso)
  once: questa volta|stavolta
  if: (?<!anche )(se|quando)
  same: nella (stessa lingua|lingua dell|mia lingua)\w*|a meno che .{0,30}(scriva|parli) in un'altra lingua
  pasted: riassum\w+|traduc\w+|correggi|(quest[oa]|seguente) (testo|messaggio|e-?mail|mail|lettera|articolo|frase)
  but: ma
  enough: (^\W*|, |ora )basta (con )?(l'|il )?X[aoei]?(?= ?($|[^\w\s])| (per favore|ora|adesso|grazie))
  aside: commenti (del|al|nel) codice|nomi delle variabili|query di ricerca
  wonders: significa|vuol dire|come si|perche
  study: (consigli|come|modo migliore)\b.{0,20} (imparare|studiare|migliorare)
  dear: gentile|car[oa]|ciao

nl:
  ending: e?
  and: (en|of)( in het)?
  in: in (het|'t) X|in de Xe taal
  into: (naar|in)( het)? X
  answer: (be)?antwoord(en)?|reageer|praat|spreek|ga verder
  write: (her)?schrijf|leg|beschrijf|vertel|geef|maak|vat|zeg|herhaal|(kun|kan|wil) je|kunt u|graag|alsjeblieft|alstublieft|stuur
  translate: vertaal|vertalen|vertaling
  asks: (spreek|praat|gebruik|terug naar|schakel over naar)( alleen| geen)?( het)? X
  filler: graag|alsjeblieft|alstublieft|aub|maar|en|nu|alleen|niet|nee|altijd
  mention: (ik (heb|lees|schrijf|spreek)|heeft|is|was|boeken|films)( \w+){0,4} in het X
  subject: hoe (zeg|schrijf|spreek|noem).* X|wat (betekent|is).* X|Xe (woord\w*|uitdrukking\w*|grammatica)
  not: (niet|nooit|geen|in plaats van)( (?!maar|alleen)\w+){0,3} X
  always: altijd|vanaf nu|voortaan
  if: als|wanneer
  same: in (dezelfde taal|de taal van|mijn taal)|tenzij .{0,30} andere taal (schrijft|spreekt|gebruikt)
  pasted: vat|vertaal|(deze|dit|volgende) (tekst|bericht|e-?mail|brief|zin)
  but: maar
  enough: (^\W*|, )(geen X meer|(genoeg|stop met)( het)? X(?= ?($|[^\w\s])| (nu|graag)))
  aside: codecommentaar|commentaar in (de )?code|variabelenamen
  wonders: betekent|hoe|waarom
  study: hoe leer ik|tips.* leren
  dear: geachte|beste

sv:
  and: (och|eller)( pa)?
  in: pa X(?! \w+(en|et|na|ar|er|or)\b(?<!eller|efter))
  into: (till|pa) X
  answer: (be)?svara|svaret|svar|prata|tala|fortsatt
  write: skriva?|forklara|beskriva?|beratta|sammanfatta|ge|sag|gor|upprepa|kan du|tack|snalla|skicka
  translate: oversatta?|oversattning
  asks: (^\W*|du |, )(prata|tala|anvand|byt till|tillbaka till)( bara| inte)? X
  filler: tack|snalla|men|och|nu|bara|inte|nej|alltid
  mention: (jag (har|sag|laste|laser|pratar|skriver)|ar|var|lara (mig|sig)|bocker|filmer)( \w+){0,4} pa X
  subject: hur (sager|skriver|uttalar).* X|vad (betyder|heter).* X|X (ord\w*|uttryck\w*|grammatik\w*)
  not: (inte|aldrig|sluta|istallet for)( (?!utan|bara)\w+){0,2} X
  always: alltid|fran och med nu|hadanefter
  same: pa (samma sprak|mitt sprak|anvandarens sprak)|om inte .{0,30}skriver pa ett annat sprak
  pasted: sammanfatta|oversatt|foljande
  but: men|utan
  enough: (^\W*|, )(ingen mer|inte mer|nog med|sluta med|det racker med) X(?= ?($|[^\w\s])| (nu|tack))
  aside: kodkommentarer|variabelnamn
  wonders: betyder|hur|varfor
  study: hur lar (jag mig|man sig)
  dear: hej

da: &danish
  ending: e?
  and: (og|eller)( pa)?
  in: pa X
  into: (til|pa) X
  answer: (be)?svare?|svaret|snakk?|tal|forts(æ|e)tt?
  write: skrive?|forklare?|beskrive?|fort(æ|e)ll?|giv?|kan du|takk?|venligst|vennligst
  translate: overs(æ|e)tt?e?
  filler: takk?|men|og|nu|na|kun|bare|ikke|all?tid
  mention: (jeg (har|sa|l(æ|e)ste)|er|var)( \w+){0,4} pa X
  subject: hvordan (siger|sier).* X|hvad? (betyder|betyr|hedder|heter).* X
  not: (ikke|aldrig?)( (?!men|kun|bare)\w+){0,2} X
  always: all?tid|fra n[ua]
  but: men
  enough: (^\W*|, )(ikke mere?|nok|stop med|slutt med) X(?= ?($|[^\w\s])| (nu|na|takk?))
  aside: kodekommentarer|variabelnavne?
  same: pa (samme|brugerens|brukerens|mitt?) (sprog|sprak)|med ?mindre .{0,30}skriver pa et (andet|annet) (sprog|sprak)
  pasted: opsummer|oppsummer|overs(æ|e)tt?|følgende
  wonders: betyr|hvordan|hvorfor

"no": *danish

pl:
  ending: (i|u|im|iego|iej|ie|a|ich)?
  and: (i|oraz|lub|albo)( po| na)?
  in: po Xu|w (jezyku Xim|Xim jezyku)|uzywajac (jezyka )?Xiego
  into: na (jezyk )?Xi|po Xu
  answer: odpowi(edz|adaj|edziec|adac|edzi|adasz)\w*|mow(cie)?|rozmawiaj(my)?|porozmawiajmy|kontynuuj|pisz(?! komentarze)
  write: (napis|opis)(z|ac)|wyjasni[jc]|wytlumacz(yc)?|opowiedz(iec)?|powiedz(iec)?|podaj|stresc|podsumuj|stworz|przygotuj|zrob|powtorz|(czy )?mozesz|(po)?prosze|wyslij|przeslij
  translate: (prze)?tlumacz(yc|enie)?|przeloz
  asks: (uzywaj|uzyj) (tylko )?(jezyka )?Xiego|(przejdz(my)?|przelacz sie|wroc(my)?) (na|do) (jezyk\w* )?X(i|iego)
  filler: (po)?prosze|dziekuje|ale|a|i|teraz|tylko|to samo|jeszcze raz|nie|zawsze
  mention: (\w+(lem|lam)|mowie|mowi|pisze|jest|byl\w?|nauczyc sie|ksiazki|filmy)( \w+){0,3} (po Xu|w jezyku Xim)
  subject: jak (sie )?(powiedziec|mowi|jest|napisac|pisze|wymawia).* X\w+|co (znaczy|oznacza).* X\w+|X\w+ (slow\w+|zwrot\w*|idiom\w*|czasownik\w*|gramatyk\w+)
  not: (nie|nigdy|przestan|zamiast)( (?!tylko|ale|zapomnij)\w+){0,2} X\w+
  always: zawsze|od teraz|odtad|od tej (pory|chwili)
  if: jesli|jezeli|gdy
  same: w (tym samym|moim) jezyku|w jezyku uzytkownika|chyba ze .{0,30}pisze w innym jezyku
  pasted: stresc|podsumuj|przetlumacz|popraw|tekst|wiadomosc
  but: ale|lecz
  enough: (^\W*|, )(juz )?(dosc|wystarczy|koniec z)( juz| tego)? X(iego|im)
  aside: komentarze w kodzie|nazwy zmiennych
  wonders: znaczy|oznacza|jak|dlaczego
  study: jak (sie )?(na)?uczyc
  dear: szanown\w+|dzien dobry

cs:
  cut: (ctina|stina|ina)$
  ending: ([cs]?tin|in)(a|e|y|u|ou)|[cs]?k(y|em|eho|a|e)
  names: {němec: de, rus: ru, čes: cs}
  and: (a|i|nebo)( v| ve| do)?
  in: X(cky|sky|ky)|ve? X\w*ine|v X\w+em jazyce
  into: do X\w*(iny|eho)
  answer: odpov(ez|idej|edet|idat|ed)(te)?|mluv(te|me)?|pokracuj(te)?|pis(te)?(?! komentare)
  write: (napis|popis|vysvetli?|rekni|shrn|vytvor|zopakuj)(te)?|muzes|muzete|prosim
  translate: preloz(te|it)?|preklad
  filler: prosim|diky|ale|a|ted|jen|pouze|ne|vzdy
  mention: (jsem|mluvi|mluvim|umim|je|byl\w?|naucit)( \w+){0,3} X\w+|Xy (?!jazyk|prosim)\w+y
  subject: jak se (rekne|pise|vyslovuje).* X\w+|co znamena.* X\w+
  not: (ne|neodpovidej|nemluv|nepis|misto)( \w+)? X\w+
  always: vzdy(cky)?|od ted|odted
  but: ale
  enough: (^\W*|, )(uz )?(dost|konec)( bylo)? X\w*iny
  aside: komentare v kodu|nazvy promennych
  same: ve stejnem jazyce|v jazyce uzivatele|pokud .{0,30}nepise (v )?jin\w+ jazy\w+
  pasted: shrn(te)?|preloz(te)?|nasledujici
  wonders: znamena|proc

ru:
  ending: (и|ий|ом|ого|ому|им|ая|ую|ое|ие|их|ой|е|а)?
  and: (и|или)( на| по-)?
  in: по[- ]Xи|на( (простом|чистом|хорошем))? X(ом|е|и)(?! (?!языке|мне|ее|все|не|кратко|подробнее|ответе)\w+[еу]\b)|на языке X\w*|используя (только )?Xий
  into: на X(ий|и)?|по[- ]Xи
  answer: отве(ть|чай)(те)?|отве(тить|чать|чаешь|т|ты)|(по)?говори(те|м)?|разговаривай(те)?|общай(ся|тесь)|продолж(ай|и|им)(те)?|пиши(те)?(?! комментарии)|давай(те)?
  write: (напиши|перепиши|опиши|объясни|расскажи|скажи|перескажи|повтори|сделай|дай|составь|создай|сочини|придумай|изложи|подготовь|сформулируй|сгенерируй)(те)?|можешь|можете|можно|мог(ла|ли)? бы|пожалуйста|долж\w+ быть|нуж(ен|но|на)|пришли мне|скинь
  translate: переведи(те)?|переводи(те)?|перевести|перевод
  asks: используй(те)? (только )?Xий(?! (?!язык|для|в\b)\w)|(перейди|перейдем|переключись|вернись|вернемся)(те)? (на|к) X(ий|ому)|^\W*язык( ответа)? ?:\s*Xий
  filler: пожалуйста|плиз|спасибо|но|а|и|теперь|только|то же самое|еще раз|лучше|нет|не|всегда|языке|все
  mention: (\w+(ал|ил|ел|ала|ила|ела|али|или)|говорю|говорит|говорят|пишет|пишу|читаю|научиться|думать|собеседовани\w+|написан\w*(?<!быть написан\w*)|книги|фильмы|песни)( (?!и\b|но\b|бы\b)\w+){0,3} (на |по[- ])X\w*
  subject: как (\w+ )?(сказать|будет|пишется|произносится|переводится|звучит).* (по-)?X\w*|(значит|означа\w+).* (по-)?X\w*|X\w+ (слов\w*|выражени\w+|глагол\w*|идиом\w*|грамматик\w+|фраз\w*)|научи меня X\w+
  not: (не|никогда|хватит|перестань|вместо|без)( (?!только|а\b|и\b|забудь|мог)\w+){0,2} (по-)?X\w*
  always: всегда|отныне|впредь|с этого момента|дальше|далее
  once: в этот раз|на этот вопрос
  if: (?<!даже )(если|когда)
  same: на (том же|моем) языке|на языке (пользователя|вопроса|собеседника)|если (только )?\w+ не (на)?пишет на другом языке
  pasted: перескажи|переведи\w*|исправь|кратко|резюмируй|текста?|письм[оа]|сообщени[ея]
  but: но|а
  enough: (^\W*|, )(хватит|достаточно|довольно|больше не надо)( уже| говорить| писать| отвечать)? (по[- ]|на )?X\w+(?= ?($|[^\w\s]))
  aside: комментарии (в коде|к коду)|(имена|названия) переменных|поисковые запросы
  wonders: почему|зачем|что (это|значит|означает|делать|такое|за)|как (исправить|починить|решить)|ошибк\w+|объясни(те)?|помоги(те)?
  study: (как|советы)\b.{0,20} (выучить|учить|изучать|улучшить)
  dear: уважаем\w+|здравствуйте|привет

uk:
  ending: (а|ою|у|ій|ої|і|и|е)?
  and: (і|й|та|або)( на)?
  in: Xою(?! (?!мовою)\w+ою)|на Xій(?! (?!мові)\w+і\b)|по-X[иі]
  into: на Xу|Xою
  answer: відповід(ай|айте|ь|і|ати)|відповісти|говори|говоріть|розмовляй(те)?|спілкуйся|продовжуй|пиши(?! коментарі)|давай
  write: (напиш|опиш|поясн|розкаж|скаж|повтор|зроб|склад|створ)(и|іть)|дай(те)?|можеш|можете|можна|будь ласка|надішли
  translate: переклад(и|іть|ай)?|перекласти
  asks: (використовуй|перейди на|перейдімо на) Xу
  filler: будь ласка|дякую|але|а|і|тепер|тільки|лише|ні|не|завжди|мовою
  mention: (\w+(ав|ив|ала|ила)|розмовляю|розмовляє|говорить|пише|навчитися|книги|фільми)( \w+){0,3} X\w+
  subject: як (\w+ )?(сказати|буде|пишеться).* X\w+|означа\w+.* X\w+|X\w+ (слов\w*|вираз\w*|граматик\w+)
  not: (не|ніколи|замість)( (?!лише|тільки|а\b)\w+){0,2} X\w+
  always: завжди|відтепер|надалі
  pasted: переклади|підсумуй|текст|лист|повідомлення
  but: але|а
  enough: (^\W*|, )(досить|годі|вистачить)( вже| говорити| писати)? X\w+(?= ?($|[^\w\s]))
  aside: коментарі (в коді|до коду)|(імена|назви) змінних
  same: (тією ж|тією самою|моєю) мовою|мовою (користувача|запитання)|якщо \w+ не пише іншою мовою
  wonders: чому|що (це|означає|робити)|як виправити|помилк\w+|поясни|допоможи
  study: як\b.{0,20} (вивчити|вчити|покращити)

tr:
  cut: $
  ending: ('?(y[ae]|y?l[ae]|d[ae]n?|s[iu]\w*|n[iu]n|y[iu]))?
  and: (ve|veya|hem de|ile)
  in: X('?y?l[ae]| dilinde| olarak)?(?! (konusma|yazma|mulakat|ogret|ogren|ders|kurs|sinav|bil|kitap|film|dizi|sarki|kelime|dil\b|seviye|metn|cumley))
  into: X('?y[ae]| diline)?(?! (metn|cumley))
  answer: (cevap|yanit)(la\w*|ini\w*|lar\w*)?|cevab\w+|konus(un|alim|ur musun\w*)?|devam (et|edin|edelim)
  write: (yaz|acikla|anlat|ozetle|soyle|olustur|hazirla|tekrarla)(y?[iu]n(iz)?|[aiu]?r m[iu]s[iu]n\w*|y?[ae]bilir misin\w*)?|olsun|olmali|lutfen|gonder
  translate: cevir(in|ir|ebilir|isi\w*)?|tercume
  asks: X (kullan(in)?|lutfen)|X'?y[ae] (gec|don)(in|elim)?
  filler: lutfen|ama|simdi|sadece|bir de|hayir|hep|degil
  mention: X.* (\w+[dt][iu][mk]|\w+yor(um)?(?<!istiyorum))|^\W*X\W*$
  subject: X\w*.* (nasil (denir|soylenir|yazilir|derim)|ne demek|ne anlama)|X'?s[iu] ne\w*|X (kelime|deyim|gramer|fiil)\w*
  not: X( \w+)? (degil|yerine|(ver|yaz|konus|kullan|cevapla|yanitla)m[ae](y[iu]n)?)
  always: her zaman|hep|daima|bundan (sonra|boyle)|artik
  same: ayni dilde|kullanicinin dilinde|baska bir dilde yazma(dikca|digi surece)
  pasted: ozetle\w*|cevir\w*|duzelt\w*|metni|mesaji
  but: ama|fakat|ancak
  enough: X (yeter|artik yeter)(?= ?($|[^\w\s])| artik)|(yeter|bu kadar) X(?= ?($|[^\w\s])| yeter)|X'?yi birak
  aside: kod yorumlar\w+|degisken (ad|isim)\w+
  wonders: ne demek|nasil|neden
  study: nasil (ogren|calis|gelistir)\w+
  dear: sayin|merhaba

ar:
  unspaced: true
  cut: ^ال|ية$
  ending: (ية|ي)?\b
  names: {الإنكليزية: en, الانقليزية: en}
  and: (و|أو ) ?(بال|ال|باللغة ال)
  in: (بال|باللغة ال|باللغتين ال|بلغة |باستخدام (اللغة )?ال)X
  into: (إلى (اللغة )?ال|لل|للغة ال|بال|باللغة ال)X
  answer: \b[وف]?(أجب(ني)?|أجيبي|جاوب(ني)?|رد|الرد|الإجابة|إجابتك|إجاباتك|الجواب|ردك|تجيب|ترد|تحدث|تكلم|كلمني|التحدث معي|تابع)\b
  write: \b[وف]?([ات](كتب|شرح|ذكر|نشئ)(ي|ها|ه|لي)?|لخص|صف|قل|أعد|أعطني|قدم|وضح|أخبرني|قم|ممكن|يمكنك|أريد(?! (أن )?(أ?تعلم|التحدث))|من فضلك|لو سمحت|رجاء|يرجى)\b|\bأرسل\b
  translate: ترجم
  asks: (استخدم|استعمل) (اللغة )?الX(ية)\b
  filler: من فضلك|لو سمحت|رجاء|شكرا|لكن|الآن|فقط|دائما|\bلا\b|\bو\b|ية\b|ي\b
  mention: (قرأت|شاهدت|كتبت|مكتوب\w*|يتحدث\w*|أتحدث|الناطق\w+|أفلام|\bكتب)( \w+){0,3} بال(لغة ال)?X
  subject: كيف (أقول|نقول|تقول|يقال|أكتب|تنطق).*X|(معنى|تعني|يعني).*X|(?<!\d )(كلمة|كلمات|عبارة|عبارات|قواعد|مصطلح)( \S+)? (بال|ال|اللغة ال)?X
  not: \b(لا|ليس|وليس|بدلا من|توقف عن)( \w+){0,2} \w*X
  always: دائما|من الآن|دوما
  if: \bإذا\b
  same: بنفس اللغة|بلغة المستخدم|بنفس لغة|(إلا إذا|ما لم) ي?كتب.{0,20}بلغة أخرى
  pasted: لخص|ترجم|صحح|النص|الرسالة
  but: \bو?لكن\b
  enough: (^\W*|، ?)(كفى|يكفي|كفاية) (من )?(اللغة )?(بال|ال)?X
  aside: تعليقات (الكود|الشيفرة)|أسماء المتغيرات
  wonders: \b(لماذا|ليش|ما معنى|ماذا|ما هذا|اشرح|الخطأ|خطأ)\b
  study: (كيف|نصائح|أفضل طريقة).{0,12}(تعلم|أحسن|تحسين)

fa:
  and: (و|یا)( به)?
  in: به (زبان )?X|X(?= (جواب|پاسخ|بنویس|بگو|صحبت|حرف|توضیح))
  into: به (زبان )?X
  answer: (جواب|پاسخ)( \w+){0,4} ?(بده|بدهید|دهید|بدید)|(صحبت|گفتگو) کن(ید|یم)?|حرف بزن(ید|یم)?
  write: بنویس(ید|ی)?|بگو(یید)?|توضیح (بده|دهید|بدهید)|خلاصه کن(ید)?|لطفا
  translate: ترجمه|برگردان
  filler: لطفا|اما|حالا|فقط|نه|همیشه
  subject: X.* (چی|چه) (میشه|می ?شود)|(معنی|کلمه|گرامر).* X
  not: X( \w+)? (نده|ننویس|نکن|نزن|نه)|به جای X
  always: همیشه|از این به بعد|از حالا
  but: اما|ولی
  enough: X (بسه|بس است|کافیه|کافی است)(?= ?($|[^\w\s]))
  aside: کامنت های کد|نام متغیرها
  same: به (همان زبان|زبان کاربر)|مگر .{0,30}به زبان دیگری بنویسد
  pasted: خلاصه|ترجمه|این (متن|پیام|ایمیل)
  wonders: چرا|یعنی|خطا\w*|ارور|توضیح
  study: (چطور|چگونه).* یاد بگیرم

he:
  unspaced: true
  ending: \b
  and: (ו|או )ב?
  in: (\bו?ב|בשפה ה)X
  into: (\b[לב]|לשפה ה)X
  answer: \b(ת?ענה|ת?עני|לענות|השב|תשיב|ה?תשוב(ה|ות)|ת?דברי?|המשך)\b
  write: \b(כתוב|תכתוב|תכתבי|כתבי|לכתוב|הסבר|תסביר|להסביר|ספר לי|סכם|תן|בבקשה|אפשר)\b
  translate: תרגם|תרגמי|תרגום
  filler: בבקשה|תודה|אבל|עכשיו|רק|תמיד|לא
  mention: (\w+תי|מדבר\w*|ספרים|סרטים)( \w+){0,3} בX
  subject: איך (אומרים|כותבים).*X|(פירוש|המילה|מילים).*X
  not: \b(אל|לא|במקום)( \w+)? ב?X
  always: תמיד|מעכשיו|מעתה
  but: \b(אבל|אך)\b
  enough: (^\W*|, )(מספיק|די) (עם )?[הב]?X
  aside: הערות (בקוד|קוד)|שמות משתנים
  same: באותה ה?שפה|בשפת המשתמש|אלא אם .{0,20}כותב בשפה אחרת
  pasted: \b(ת?סכם|תרגם|הטקסט|ההודעה)\b
  wonders: \b(למה|מה זה|ה?שגיאה|ת?הסבר|תסביר)\b

hi:
  names: {हिंदी: hi, अँग्रेज़ी: en, इंग्लिश: en, फ्रेंच: fr, फ्रांसीसी: fr, स्पेनिश: es, स्पैनिश: es, बांग्ला: bn, हिंग्लिश: hi-Latn}
  and: और|या
  in: X( भाषा| दोनों)?( ही)? (में|मे|me|mein|mai)
  into: X( भाषा)? (में|मे|me|mein|अनुवाद)
  answer: जवाब|उत्तर|बात (करो|करें|कीजिए|करिए)|बोलो|बोलिए|बोलें|jawab|baat karo|bolo
  write: (लिख|बता|समझा|सुना|बना)(ो|ें|िए|िये|ओ|एं|एँ|इए|इये|ना)|(लिख|बता|समझा) (दो|दें|दीजिए|सकते)|दीजिए|दें|करें|कृपया|चाहिए|batao|likho|samjhao|लिख ?कर (दो|दें|दीजिए)|भेजो
  translate: अनुवाद|ट्रांसलेट|बदलें|बदलो
  asks: X( भाषा)? का (प्रयोग|उपयोग|इस्तेमाल) (करें|करो|कीजिए)
  filler: कृपया|प्लीज|लेकिन|अब|सिर्फ|केवल|ही|नहीं|हमेशा|please
  mention: मैंने.* X|X में (लिखी|लिखा|लिखे|कैसे)
  subject: X.* (क्या (कहते|बोलते)|कैसे (कहते|कहें|बोलते)|मतलब|अर्थ)|X (शब्द\w*|व्याकरण|मुहावर\w+)
  not: X( में)?( \w+)? (नहीं|मत|न)|X (के|की) (बजाय|जगह)
  always: हमेशा|अब से|आगे से
  pasted: सारांश|अनुवाद|संदेश|पाठ
  but: लेकिन|पर|मगर
  enough: X (बहुत हो (गई|गया)|बंद करो|बंद करें)
  aside: कोड (कमेंट\w*|टिप्पणि\w+)|वेरिएबल
  same: (उसी|उपयोगकर्ता की|मेरी) भाषा में|जब तक .{0,30}(दूसरी|अन्य) भाषा में न लिख\w+
  wonders: क्यों|मतलब|क्या (है|करूं|करें)|एरर|समझाओ
  study: कैसे (सीखें|सीखूं|सुधारें)

bn:
  cut: $
  ending: (তে|য়|ে)?
  names: {ইংরেজী: en, ইংলিশ: en}
  and: ও|এবং|বা
  in: X(তে|য়|ে| ভাষায়)
  into: X(তে|য়|ে| ভাষায়)
  answer: উত্তর|জবাব|কথা (বলুন|বলো)
  write: লিখুন|লেখো|লিখো|লিখে|বলুন|বলো|ব্যাখ্যা|বুঝিয়ে|দয়া করে
  translate: অনুবাদ
  filler: দয়া করে|প্লিজ|এখন|শুধু
  subject: X\w*.* (কী বলে|কি বলে|কীভাবে বলে|অর্থ|মানে)
  not: X\w*( \w+){0,2} (না|নয়)
  always: সবসময়|এখন থেকে
  but: কিন্তু
  enough: আর X(তে)? (না|নয়)
  aside: কোডের (মন্তব্য|কমেন্ট)
  same: (একই|ব্যবহারকারীর) ভাষায়
  pasted: সারাংশ|সংক্ষেপ\w*|অনুবাদ
  wonders: কেন|মানে|ব্যাখ্যা

zh:
  unspaced: true
  cut: (?<!体中|體中)[语文語]$
  ending: "[语文語]|(?<=体中文|體中文|[话話]|[简簡繁][体體])"
  names: {汉语: zh, 漢語: zh, 华语: zh, 華語: zh, 繁体: zh-Hant, 繁體: zh-Hant, 正體中文: zh-Hant, 简体: zh-Hans, 簡體: zh-Hans, 簡體中文: zh-Hans, 广东话: yue, 廣東話: yue, 粵語: yue, 韓語: ko, 義大利文: it, 荷蘭文: nl}
  and: 和|与|與|及|以及|跟|或|或者|、
  in: (用|以|使用)(纯|純|全|简单的?|簡單的?|地道的|流利的|标准的?)? ?X|(写|寫|生成|给我|給我|来|來)一?[篇封首段个個份条條句]X[语文語]?的?(?!老师|老師|课|課|学|學|教|考|水平|能力|专业|專業)|^\W*[请請]?全?X[语文語]?(?=回|输出|輸出|作答)|(必须|必須|要|应该|應該)(是|为|為)X
  into: (成|为|為|到|至|译|譯|用) ?X|X[语文語]?(翻译|翻譯|版)(?![成为為到])
  answer: 回答|回复|回覆|答复|答覆|作答|回应|回應|交流|对话|對話|聊|沟通|溝通|输出|輸出|跟我[说說讲講]|继续|繼續
  write: 写|寫|解释|解釋|说|說|讲|講|介绍|介紹|描述|总结|總結|概括|告诉|告訴|生成|列|给|給|重复|重複|表达|表達|创作|創作|请|請|麻烦|麻煩
  translate: 翻译|翻譯|[译譯翻转轉换換改写寫](成|为|為)|转换|轉換
  asks: (^\W*|[，,]|[请請只都别別]|全部|一律|不要|始终|始終)(使?用|说|說|讲|講|改用)X[语文語]?(吧|好吗|好嗎|就好|\W*$|[，,])|(切换|切換|换|換|改)[回到]X|^\W*(回答|输出|輸出)?[语語]言[:：] ?X
  filler: 请|請|谢谢|謝謝|吧|呢|现在|現在|再|只|但|要|[语文語]|好吗|好嗎
  mention: (昨天|曾经|曾經|他|她|他们|人们|如何|怎么|怎麼|怎样|学会|學會|练习|練習|为什么|為什麼|我在|我会|我能|我用|是用)[^，,请請你]{0,6}X|X[语文語]?.{1,3}[了过過]|X[语文語]?[写寫]的|[作应應通费費采採常]用X|X[语文語]?.{2,4}的(技巧|方法|好处|好處|能力)
  subject: X.{0,12}(怎么|怎麼|如何|怎样)(说|說|讲|講|写|寫|读|讀|表达|表達|拼)|X[语文語]?(中|里|裡|里面)?的?(单词|單詞|單字|词|詞|短语|片語|语法|語法|俚语|成语|谚语|缩写|名字?|发音|發音|是什么|是什麼|意思)|教我X
  not: (不要|不用|别|別|不许|不准|禁止|勿|不是|停止|而非)再?(使用|用|说|說|讲|講|以)?X
  always: 始终|始終|总是|總是|一直|一律|以后|以後|今后|今後|从现在|從現在|接下来|接下來|之后|之後|所有
  once: 这次|這次|这个问题|這個問題
  if: 如果|若|当用户
  same: (相同|同样|同樣|一样|用户|用戶|提问|我)(使用|所用)?的[语語]言|除非.{0,12}(使用|用)(其他|其它|别的|別的)[语語]言
  pasted: 总结|總結|概括|摘要|翻译|翻譯|润色|潤色|邮件|郵件|这段|這段|消息|文章|文本|句子|意思
  but: 但|不过|不過
  enough: (不用|不必|不要|别|別)再(说|說|讲|講|用)X[语文語]?[了啦]|X[语文語]?(够|夠)了
  aside: (代码|代碼|程式碼)的?(注释|註釋|註解)|变量名|變數名|搜索词
  wonders: 报错|報錯|怎么|怎麼|为什么|為什麼|什么|什麼|解释|解釋|帮我|幫我
  study: (如何|怎么|怎麼|怎样|怎樣).{0,4}(学|學|提高|背)|(学习|學習).{0,10}(方法|技巧|建议|建議)
  dear: 尊敬的|亲爱的|親愛的

ja:
  unspaced: true
  names: {繁体字: zh-Hant, 繁体字中国語: zh-Hant, 簡体字: zh-Hans, 簡体字中国語: zh-Hans, 英文: en, 英訳: en, 和訳: ja, 仏訳: fr, 独訳: de, ペルシャ語: fa}
  and: と|や|、|および|か
  in: X(のみ|だけ|の両方)?(で(?![すしあき])|にて|を(使って|用いて))
  into: X(に|へ|で|訳|版)|X(して|せよ|しなさい|をお願い)
  answer: 答え|回答|返事|返答|返信|応答|話して|話しましょう|話そう|会話し|対応して|続けて|出力
  write: (書い|教え|言っ|作っ|まとめ|述べ|伝え|直し|(説明|要約|作成|紹介|解説|記述|生成)し)て(?!い[るまた]|あ)|書け|書きなさい|(説明|要約|作成|記述)(せよ|しなさい|すること)|お願い|ください|下さい|頼む
  translate: 訳|にして|に直して|に変換|X(して|せよ|しなさい|をお願い)
  asks: X(のみ|だけ)?を(使って|使用して)(ください|下さい|\W*$)|Xに(切り替え|戻し|戻っ)て|^\W*(回答|出力)?言語[:：] ?X
  filler: 今度は|では|じゃあ|次は|もう一度|でも|ね|よろしく|いい|常に|は
  mention: Xで(書かれ|話され|の|.{0,8}(ました|でした|方法|には|ように)|(面接|話す|書く|会話する|プレゼン).{0,8}コツ)
  subject: X(で|では).{0,12}(何と|なんと|なんて|何て|どう(言|い|書|表現)|何ですか|意味)|Xの?(単語|表現|文法|フレーズ|ことわざ|慣用句|発音|意味)|Xを教えて
  not: X(では?なく|じゃなく|の代わり|(で|は|を).{0,5}(ないで|禁止|やめて))
  always: 常に|必ず|いつも|これから|今後|以降|今から|すべて|全て
  once: 今回|この質問
  if: 場合|なら
  same: 同じ言語|ユーザーの言語|(他|別)の言語で(書|話|質問し).{0,6}ない限り
  pasted: 要約|訳|添削|メール|文章|メッセージ|次の文|以下の文
  but: けど|ですが
  enough: X(は|で(話す|答える)のは)もう(いい|結構|十分|やめ)|もうX(は|で(話さ|答え)なくて)(いい|結構|十分|やめ)|Xはやめ
  aside: コード(内?の)?コメント|変数名|検索クエリ
  wonders: なぜ|どうして|どうすれば|エラー|が出[るまた]|意味|とは|教えて|説明して
  study: (勉強|学習|上達|覚え).{0,6}(コツ|法|には)

ko:
  unspaced: true
  names: {영문: en, 영작: en, 한글: ko, 한국말: ko, 일어: ja, 불어: fr, 중국어 번체: zh-Hant, 번체 중국어: zh-Hant}
  and: 와|과|랑|하고|및|또는
  in: \bX ?(으?로|(를|을) (사용해|써)서)
  into: \bX ?(으?로|번역)|\bX ?해 ?(줘|주)
  answer: 대답|답변|답해|답하|응답|답장|말해|말하세요|말하자|대화(해|하자)|얘기(해|하자)|이야기(해|하자)|출력
  write: 써|쓰세요|쓰시오|(작성|설명|요약|소개|정리|생성)(해|하세요|하시오|하라|하십)|알려|적어|만들어|부탁|해 ?(줘|주|줄)|주세요
  translate: 번역|바꿔|옮겨|옮기|\bX ?해 ?(줘|주)
  asks: \bX(만|를|을)? (사용해|사용하세요|써 ?줘|쓰세요)|^\W*(답변 )?언어 ?:\s*X
  filler: 이제|다시|이번엔|제발|만|요|도|항상
  mention: X으?로 (된|쓰인|쓰여|작성된|되어|면접|.{0,10}(했|었|았|방법|는 법|려면))
  subject: X.{0,15}(뭐라고|뭐야|뭐예요|뭔가요|어떻게 (말|표현|써|쓰|해|하)|무슨 뜻)|X ?(단어|표현|문법|속담|숙어|발음)
  not: X\w* ?(말고|대신|아니라|(\w+ )?\w+지 ?(마|말))
  always: 항상|앞으로|이제부터|지금부터|언제나|모든
  once: 이번
  same: 같은 언어|사용자의 언어|동일한 언어|다른 언어(로|를) .{0,10}않는 한
  pasted: 요약|번역|교정|메일|메시지|다음 (글|문장)
  but: 하지만|그러나
  enough: X(는|은)? ?(이제 )?그만
  aside: 코드 ?주석|변수 ?(명|이름)|검색어
  wonders: \b왜\b|무슨|뜻|뭐|어떻게|에러|오류|설명해
  study: (공부|학습).{0,6}(방법|법|팁|요령)

vi:
  names: {tiếng trung quốc: zh, tiếng hoa: zh, tiếng hàn quốc: ko, tiếng nhật bản: ja}
  and: và|hoặc|lẫn
  in: (bằng|dùng|sử dụng)( cả)? X|(trả lời|viết) X
  into: (sang|ra|qua|thành|bằng) X
  answer: trả lời|phản hồi|đáp|nói chuyện|trò chuyện|tiếp tục
  write: viết|giải thích|tóm tắt|mô tả|kể|nói|trình bày|soạn|tạo|hãy|vui lòng|làm ơn|giúp|gửi (cho )?(tôi|mình)
  translate: dịch|chuyển
  asks: (^\W*|hãy |chỉ |đừng |vui lòng )(dùng|sử dụng|nói) X
  filler: nhé|nha|đi|ạ|với|được không|làm ơn|nhưng|bây giờ|chỉ|thôi|luôn
  mention: (tôi (đã|xem|đọc|đang)|được viết|cách|làm sao|học)( \w+){0,5} X
  subject: X.* (là gì|nói (như )?thế nào|nói sao)|(nghĩa|từ vựng|ngữ pháp|thành ngữ|cụm từ).* X
  not: (đừng|không|thay vì)( (?!chỉ|mà)\w+){0,3} X
  always: luôn|từ (giờ|nay|bây giờ)
  same: cùng ngôn ngữ|ngôn ngữ của (người dùng|tôi)|trừ khi .{0,30}(viết|dùng|nói).{0,8} ngôn ngữ khác
  pasted: tóm tắt|dịch|đoạn|email|tin nhắn
  but: nhưng
  enough: (^\W*|, )(thôi|ngừng|dừng)( nói| dùng)? X|X (thế là |vậy là )?đủ rồi
  aside: (chú thích|comment) (trong )?(code|mã)|tên biến
  wonders: là gì|tại sao
  study: (cách|mẹo|làm sao( để)?) (học|cải thiện)

id:
  names: {mandarin: zh, cina: zh, perancis: fr, inggeris: en, melayu: ms, jepun: ja}
  and: (dan|atau)( dalam)?( bahasa)?
  in: (dalam|dengan|pakai|pake|menggunakan|guna) (bahasa|bhs) X|(jawab|tulis) bahasa X
  into: (ke|dalam|menjadi|jadi) (bahasa|bhs) X|ke X
  answer: (men)?jawab(lah|an|annya|anmu)?|(mem)?balas|respons?|tanggapi|(ber)?bicara(lah)?|ngomong|lanjutkan
  write: (tulis|buat|beri|jelas|cerita|ringkas|rangkum|sebut|urai|kata)(kan|lah)|tulis|buat|ringkas|rangkum|ulangi|tolong|mohon|sila(kan)?|bisakah|harus|kirim(kan|in)
  translate: (men|t)erjemah(kan|an)?|artikan|ubah|translate
  asks: (^\W*|tolong |mohon |jangan |selalu |, )(gunakan|pakai|pake|(ganti|kembali|beralih) ke) bahasa X|^\W*bahasa X (saja|aja|dong|ya)
  filler: tolong|ya|dong|saja|aja|tapi|sekarang|hanya|selalu|bukan
  mention: (saya (sudah|telah|membaca|menonton)|ditulis(?<!harus ditulis)|cara|belajar|buku|film)( \w+){0,3} bahasa X
  subject: (apa|bagaimana) .*(arti|mengatakan|mengucapkan).* X|apa bahasa X|(?<!\d )(kata|kosakata|ungkapan|istilah|idiom)( \S+)? (dalam )?bahasa X
  not: (jangan|bukan|tidak|berhenti)( (?!hanya|lupa)\w+){0,3} X
  always: selalu|mulai sekarang|seterusnya
  same: bahasa yang sama|bahasa pengguna|kecuali .{0,30}menulis (dalam|dengan) bahasa lain
  pasted: ringkas\w*|rangkum\w*|terjemahkan|teks|pesan|email
  but: tapi|tetapi|namun
  enough: (^\W*|, |sudah )(cukup|stop|hentikan) bahasa X(?= ?($|[^\w\s]))
  aside: komentar kode|nama variabel
  wonders: apa|kenapa|mengapa|bagaimana
  study: (cara|tips)( \w+)? (belajar|mempelajari|meningkatkan)

th:
  unspaced: true
  and: (และ|หรือ)(ภาษา)?
  in: (เป็น|ด้วย|ใช้|ใน|ตอบ|พูด|ขอ)ภาษาX
  into: (เป็น|แปล)(ภาษา)?X
  answer: ตอบ|คุย
  write: เขียน|อธิบาย|สรุป|เล่า|บอก|แต่ง|ช่วย|กรุณา|โปรด|ขอ|หน่อย
  translate: แปล
  filler: ครับ|ค่ะ|คะ|นะ|หน่อย|เท่านั้น|ได้ไหม
  subject: X.{0,20}(ว่าอะไร|ว่าอย่างไร|ยังไง|คืออะไร)|(คำศัพท์|ไวยากรณ์|สำนวน).{0,10}X
  not: (อย่า|ไม่|ห้าม).{0,12}ภาษาX
  always: เสมอ|ต่อจากนี้|ตั้งแต่นี้|ตลอด
  but: แต่(?!ง)
  enough: (เลิก|หยุด)(พูด|ใช้|ตอบ)(เป็น)?ภาษาX|Xพอแล้ว
  aside: คอมเมนต์ในโค้ด|ชื่อตัวแปร
  same: ภาษาเดียวกับ|ภาษาของผู้ใช้|เว้นแต่.{0,20}(เขียน|พิมพ์).{0,8}ภาษาอื่น
  pasted: สรุป|แปล(?![กง])|ข้อความ
  wonders: ทำไม|อะไร|ยังไง|อธิบาย
  study: (วิธี|เทคนิค)(การ)?(เรียน|ฝึก|จำ)

el:
  and: (και|ή)( στα)?
  in: στα X
  into: (στα|σε) X
  answer: απ[αά]ντ(ησε|ήστε|α|άς|ήσεις|ηση)|μ[ιί]λ(α|ησε|ήστε)
  write: γρ[αά]ψ(ε|τε)|εξ[ηή]γ[ηή]σ(ε|τε)|πες|περίγραψε|δώσε|μπορείς|παρακαλώ
  translate: μετ[αά]φρ[αά]σ\w+
  filler: παρακαλώ|αλλά|τώρα|μόνο|όχι|πάντα
  subject: πώς (λέμε|λέγεται|λένε).* X|σημαίνει.* X
  not: (μην?|όχι)( \w+){0,2} X
  always: πάντα|από (εδώ|τώρα)
  but: αλλά
  enough: (^\W*|, )(φτάνει|αρκετά|όχι άλλα)( πια)?( με)?( τα)? X
  aside: σχόλια (του |στον )?κώδικα|ονόματα μεταβλητών
  same: στην ίδια γλώσσα|στη γλώσσα του χρήστη|εκτός [εα]+ν .{0,30}γράφει σε άλλη γλώσσα
  pasted: σ[υύ]ν[οό]ψ[ιί]σ\w+|μετ[αά]φρ[αά]σ\w+|κείμενο|μήνυμα
  wonders: γιατί|σημαίνει|σφάλμα|εξήγησε

ro:
  and: (și|sau)( în)?
  in: în (limba )?X
  into: în (limba )?X
  answer: răspun(de|deți|zi|s|sul)|vorbește(?=-| cu)|vorbiți|continuă
  write: scrie(ți)?|explic[ăa](ți)?|descrie|spune(ți)?|rezumă|poți|puteți|(te|vă) rog
  translate: tradu(ce|ceți|cere)?
  filler: (te|vă) rog|dar|acum|doar|numai|nu|mereu
  mention: (am|este|era)( \w+){0,4} în (limba )?X
  subject: cum (se )?(spune|zice|scrie).* X|înseamnă.* X
  not: (nu|în loc de)( (?!doar|ci)\w+){0,3} X
  always: mereu|întotdeauna|de acum
  but: dar|ci
  enough: (^\W*|, )(gata|destul|ajunge) cu X
  aside: comentariile din cod|numele variabilelor
  same: în (aceeași limbă|limba utilizatorului)|cu excepția .{0,40}scrie în altă limbă
  pasted: rezumă|tradu|(acest|următorul) (text|mesaj)
  wonders: înseamnă|de ce

fi:
  cut: (ti|i)$
  ending: (ti|ni|i|e)?(ksi|n)?
  and: ja|tai
  in: X\w*ksi|X\w*n kielellä
  into: X\w*ksi|X\w*n kielelle
  answer: vasta(a|atko|isitko|us)|puhu|jatka
  write: kirjoita|selitä|kerro|kuvaile|tiivistä|voitko|voisitko|kiitos
  translate: käännä|kääntää
  filler: kiitos|mutta|nyt|vain|aina
  subject: (miten sanotaan|mitä on|mikä on|tarkoittaa).* X\w+
  not: (älä|ei)( \w+){0,2} X\w+
  always: aina|tästä lähtien
  but: mutta|vaan
  enough: (^\W*|, )ei enää X\w+|X\w* riittää jo
  aside: koodin kommentit|muuttujien nimet
  same: (samalla|käyttäjän) kielellä|ellei .{0,30}kirjoita (muulla|toisella) kielellä
  pasted: tiivistä|käännä|seuraava teksti
  wonders: tarkoittaa|miksi

hu:
  cut: $
  ending: (ul|ra|re)?
  and: és|vagy
  in: Xul|X nyelven
  into: X(ra|re|ul)|X nyelvre
  answer: válaszol(j|jon|nál)|válasz\w*|beszélj(ünk|en)?|folytasd
  write: ír(j|d|jon)|magyarázd|mondd|mesélj|foglald|kérlek|kérem
  translate: fordít(sd|sa|anád)
  filler: kérlek|kérem|de|most|csak|mindig
  subject: (hogy mondják|hogy van|mit jelent).* X\w*
  not: (ne|nem)( \w+){0,2} X\w*
  always: mindig|mostantól|ezentúl
  but: de|hanem
  enough: (^\W*|, )ne (beszélj|írj|válaszolj) (többet|tovább) Xul|elég( volt)? az? X\w*
  aside: kódkommentek\w*|változónev\w+
  same: ugyanazon a nyelven|felhasználó nyelvén|kivéve,? ha .{0,30}más nyelven ír
  pasted: foglald össze|fordítsd|következő szöveg\w*
  wonders: jelent|miért
