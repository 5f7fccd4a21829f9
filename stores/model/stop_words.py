"""The words that a query is not ranked by, for each language that has a stemmer.

Only function words are here: articles, pronouns, question words, prepositions, conjunctions and
auxiliaries. The lists in stop word packages also hold words such as "valeur" and "lavoro", which a
search must not drop. Each list holds the commonest forms, and a rarer one just weighs little.
"""

# ruff: noqa: RUF001

STOP_WORDS = {
    "en": """a about above after again against all also am an and any are arent as at be because
        been before being below between both but by can cant could couldnt did didnt do does doesnt
        doing dont down during each either etc few for from further had has have having he her here
        hers him his how i if in into is isnt it its itself just may me might more most must my
        myself neither no nor not of off on once only or other our ours out over own same shall she
        should so some such than that the their theirs them themselves then there these they this
        those through to too under until up us very was wasnt we were what when where whether which
        while who whom whose why will with wont would you your yours""",
    "ar": """في من إلى على عن مع ما ماذا متى أين كيف لماذا هل كم أي هو هي هم أنا نحن أنت هذا هذه ذلك
        تلك الذي التي الذين كان كانت يكون أن إن لا لم لن قد و أو ثم لكن كل بعد قبل بين عند يمكن
        تم به بها له لها فيه فيها""",
    "ca": """el la els les un una uns unes l d s de del dels a al als en amb per i o però que què
        qui quin quina quins quines quan com on quant quants és són era ser està ha han hi ho jo tu
        ell ella ells es em li se meu meva seu seva aquest aquesta això no si més puc pot va van""",
    "cs": """a i ale nebo že aby když se si je jsou jsem byl byla bylo být by bude v ve na do z ze s
        o k u za od po pro při co kdo kde kdy jak proč kolik jaký jaká jaké který která které já ty
        on ona my vy oni můj jeho její ten ta to tento ne jako také mohu může lze má mám""",
    "da": """en et den det de og eller men at som om i på til af for med fra ved er var være blev
        bliver har havde kan skal vil må jeg du han hun vi man mig sig min mit mine sin der denne
        dette hvad hvem hvor hvornår hvordan hvorfor hvilken hvilket hvilke ikke også så""",
    "de": """der die das den dem des ein eine einen einem einer eines kein keine und oder aber dass
        ob wenn als weil denn doch auch noch nur schon sehr nicht so ich du er sie es wir ihr man
        mich mir dich dir sich uns ihm ihn ihnen mein meine meinen meinem meiner sein seine seinen
        seinem seiner ihre ihren ihrem ihrer unser unsere dies diese dieser dieses diesen diesem
        wer wen wem wessen was wie wo wann warum wieso weshalb woher wohin womit wofür wozu wodurch
        woraus worauf welche welcher welches welchen welchem viel viele bin bist ist sind war waren
        habe hast hat haben hatte hatten werde wird werden wurde wurden würde worden kann kannst
        können konnte könnte muss müssen musste soll sollen sollte darf dürfen will gibt in im ins
        an am auf aus bei beim bis durch für gegen mit nach ohne seit über um unter von vom vor
        während zu zum zur zwischen da dann dort hier damit""",
    "el": """ο η το οι τα του της των τον την τους τις ένας μια ένα και ή αλλά ότι αν να θα δεν μην
        σε στο στη στην στον στα στις στους από με για προς ως κατά είναι ήταν έχει έχουν είχε τι
        ποιος ποια ποιο ποιοι ποιες ποιον πού πότε πώς γιατί πόσο πόσα πόσοι πόσες εγώ μου σου μας
        αυτός αυτή αυτό μπορώ μπορεί πρέπει""",
    "eo": """la kaj aŭ sed ke se de da en al el kun por pri sur per estas estis estos esti mi vi li
        ŝi ĝi ni ili oni mia kio kion kiu kiun kie kiam kiel kial kiom ĉu tio tiu ĉi ne povas""",
    "es": """el la los las lo un una unos unas de del a al en con por para sin sobre entre desde
        hasta hacia durante según y e o u pero que si como porque qué quién quiénes cuál cuáles
        cuándo dónde cuánto cuánta cuántos cuántas yo tú él ella ellos ellas usted me te se nos le
        les mi mis su sus este esta esto estos estas ese esa eso es son era eran fue fueron ser
        están estaba ha han he había hay tiene tienen tengo puedo puede pueden debo debe no más muy
        ya también""",
    "et": """ja ning või aga et kui ei on oli olla olen ma mina sa ta tema me nad see need selle
        seda oma minu mis mida kes kus millal kuidas miks milline kas kuhu ka saab saan peab""",
    "eu": """eta edo baina ez bai da dira zen ziren du dute dut zuen izan ni zu hura gu nire bere
        hau hori bat zer nor non noiz nola zergatik zein zenbat ere al dezaket daiteke""",
    "fa": """و در به از که را با برای تا بر یا اما اگر این آن یک است هست هستند بود شد شده شود می من
        تو او ما شما آنها خود چه چیست کجا کی چرا چگونه چطور چند کدام آیا هم نیز ها های باید""",
    "fi": """ja tai mutta että jos kun kuin ei en on ovat oli olivat olla olen onko minä sinä hän me
        te he minun se ne sen tämä tuo joka jotka mikä mitä mitkä kuka missä mistä mihin milloin
        miten kuinka miksi kanssa myös voi voin voiko pitää täytyy""",
    "fr": """le la les l un une des du de d au aux à en dans sur sous avec sans pour par chez entre
        vers depuis pendant et ou mais donc que qu si comme qui quoi quel quelle quels quelles
        lequel quand comment pourquoi combien je j tu il elle on nous vous ils elles me m te t se s
        lui leur leurs y mon ma mes son sa ses notre nos votre vos ce c cet cette ces cela ça est
        sont suis était étaient être a ai ont avait avoir peut peux puis peuvent dois doit faut ne
        n pas plus très aussi""",
    "ga": """an na agus nó ach go má is tá bhí níl ní ar ag as de do i sa le ó faoi mé tú sé sí muid
        siad mo a seo sin cad cé cá cathain conas cén atá bhfuil""",
    "hi": """का की के को में से पर ने और या लेकिन कि है हैं था थी थे हो होता होती एक यह वह ये वे इस उस
        मैं हम आप क्या कौन कब कहाँ कहां कैसे क्यों कितना कितनी कितने किस किसने सा सी नहीं भी तो ही
        लिए द्वारा गया गई किया जाता सकता""",
    "hu": """a az egy és vagy de hogy ha mint nem is van vannak volt lesz én te ő mi ti ők ez ezt
        azt aki ami amely mit ki hol mikor hogyan miért melyik milyen mennyi hány meg el kell lehet
        tudok csak már még""",
    "hy": """և եւ ու կամ բայց որ եթե է են էր էին եմ ես դու նա մենք դուք նրանք իմ իր այս այդ այն մի
        ինչ ով որտեղ երբ ինչպես ինչու քանի ոչ չի համար հետ մասին կարող""",
    "id": """yang dan atau tetapi jika bahwa di ke dari pada untuk dengan dalam oleh adalah ada ini
        itu saya kamu anda dia kami kita mereka apa apakah siapa mana kapan bagaimana mengapa berapa
        tidak akan sudah telah bisa dapat harus juga sebuah""",
    "it": """il lo la i gli le l un uno una di d del dello della dei degli delle dell a al allo alla
        ai agli alle all da dal dalla dall in nel nella nei nelle nell con su sul sulla sull per tra
        fra e ed o ma che se come perché chi cosa cos qual quale quali quando dove quanto quanta
        quanti quante io tu lui lei noi voi loro mi ti si ci ne mio mia suo sua questo questa quello
        quella sono era essere ho ha hanno posso può devo deve non più anche""",
    "lt": """ir ar arba bet kad jei kaip ne yra buvo būti aš tu jis ji mes jūs jie mano savo tai tas
        šis kas ką kur kada kodėl kiek koks kokia kuris į iš su be per apie nuo iki prie galiu
        gali""",
    "ne": """र वा तर कि को का की मा ले लाई बाट छ छन् हो थियो म हामी तपाईं उनी यो त्यो एक के कहाँ कहिले
        कसरी किन कति कुन पनि लागि छैन""",
    "nl": """de het een en of maar dat als dan omdat ik jij je u hij zij ze wij we men mij me zich
        mijn zijn haar hun ons dit deze die wat wie waar wanneer hoe waarom welk welke hoeveel is
        ben was waren heb heeft hebben had wordt worden werd kan kun kunnen moet mag zal in op aan
        van voor met naar bij uit over om te tot door er niet geen ook nog""",
    "no": """en ei et den det de og eller men at som om å i på til av for med fra ved er var være
        ble blir har hadde kan skal vil må jeg du han hun vi man meg seg min mitt mine sin denne
        dette hva hvem hvor når hvordan hvorfor hvilken hvilket hvilke ikke også så""",
    "pl": """i a oraz lub albo ale że aby jeśli czy nie się jest są był była było być będzie w we na
        do z ze o od po za przez dla przy co kto gdzie kiedy jak dlaczego ile jaki jaka jakie który
        która które ja ty on ona my oni mi mój moje jego jej ich ten ta to te mogę może można ma mam
        też""",
    "pt": """o a os as um uma uns umas de do da dos das em no na nos nas ao aos por pelo pela para
        com sem sobre entre até e ou mas que se como porque quem qual quais quando onde quanto
        quanta quantos quantas eu tu ele ela eles elas você me te lhe meu minha seu sua este esta
        isto esse essa isso são era foi foram ser estão há tem tenho posso pode devo deve não mais
        muito também""",
    "ro": """un o unui unei și sau dar că dacă să de la în din pe cu pentru prin despre al a ai ale
        ce cine care când unde cum cât câte câți eu tu el ea noi voi ei se își meu mea lui acest
        această este e sunt era fost fi am are au pot poate trebuie nu mai""",
    "ru": """и а но или да что чтобы если как чем же ли бы не ни в во на с со к по из за от до у о
        об для при без под над через между я ты он она оно мы вы они мне меня нам вам его её их ему
        ей им себя мой моя моё мои свой свои наш ваш это этот эта эти этого этой тот то те кто кого
        кому кем чего где куда откуда когда почему зачем сколько какой какая какое какие каком какую
        какого каких каким каков какова который которая которые есть был была было были быть будет
        можно могу может нужно надо так такое также уже ещё только""",
    "sr": """i a ali ili da ako kao ne je su sam bio bila biti će se u na sa s za od do iz o po ja
        ti on ona mi vi oni moj taj to ovo šta što ko gde kada kako zašto koliko koji koja koje li
        mogu može и а али или да ако као не је су сам био била бити ће се у на са с за од до из о
        по ја ти он она ми ви они мој тај то ово шта што ко где када како зашто колико који која
        које ли могу може""",
    "st": """le ka ho ea ya oa wa tsa sa ba ke o e a re se ha empa kapa hore eng mang kae neng joang
        jwang hobaneng na ena eo""",
    "sv": """en ett den det de och eller men att som om i på till av för med från vid är var vara
        blev blir har hade kan ska skall vill måste får jag du han hon vi man mig sig min mitt mina
        sin denna detta vad vem när hur varför vilken vilket vilka inte också så""",
    "ta": """ஒரு மற்றும் அல்லது ஆனால் இது அது இந்த அந்த நான் நீ அவர் அவள் நாம் அவர்கள் என் என்ன யார்
        எங்கே எப்போது எப்படி ஏன் எது எந்த எத்தனை என்று என உள்ள உள்ளது இல்லை வேண்டும்""",
    "tr": """ve veya ya ama ile için gibi kadar ki de da bir bu şu o ben sen biz siz onlar benim
        onun ne nedir neydi neden niçin nasıl nerede nereye kim kimdir hangi hangisi kaç mı mi mu
        mü mıdır değil var yok olan olarak daha en çok""",
    "yi": """דער די דאָס דעם אַ אַן און אָדער אָבער אַז איז זענען געווען האָט איך דו ער זי עס מיר איר זיי
        אין אויף מיט פֿון צו פֿאַר װאָס וואָס ווער וווּ ווען ווי ניט נישט""",
}
