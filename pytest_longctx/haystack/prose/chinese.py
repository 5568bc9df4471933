"""Chinese sentence patterns: a gazetteer of places that do not exist."""

# ruff: noqa: SIM905

SPACE = ""

_HEADS = "青白红黄金银石松柳桃梅竹杏枫桐荷芦云雨雪月星霞鹤燕鹿马龙凤双长清平安永新古东西南北望听"
_TAILS = "溪河湖泉潭江塘浦洲湾桥岭峰岩坡谷岗坪田林园亭台门关渡港沙原川山堤井庄集寨屏"

WORDS = {
    "place": [_HEADS[n % 43] + _TAILS[n * 10 % 37] + "镇村乡"[n % 3] for n in range(43 * 37)],
    "role": (
        "木匠 铁匠 石匠 裁缝 船夫 渔夫 茶农 花匠 厨师 郎中 画师 货郎 掌柜 邮差 樵夫 篾匠 瓦匠 "
        "鞋匠 更夫 牧人 园丁 教书先生 养蜂人"
    ).split(),
    "month": "正月 二月 三月 四月 五月 六月 七月 八月 九月 十月 腊月".split(),
    "tree": (
        "松树 柏树 柳树 槐树 榆树 樟树 桑树 枫树 杉树 桂树 枣树 梧桐 银杏 白杨 榕树 栗树 楠木"
    ).split(),
    "bird": (
        "麻雀 燕子 喜鹊 白鹭 大雁 斑鸠 画眉 黄鹂 乌鸦 野鸭 鸽子 翠鸟 云雀 杜鹃 山雀 鹌鹑 八哥 "
        "苍鹭 鸬鹚"
    ).split(),
    "goods": (
        "茶叶 稻米 小麦 黄豆 芝麻 花生 红枣 核桃 蜂蜜 食盐 棉布 丝绸 陶罐 竹篮 草席 灯油 木炭 "
        "药材 纸张 米酒 香醋 豆腐 莲藕 柿饼 竹笋 生姜 腊肉 雨伞 麻绳"
    ).split(),
    "weather": "大雾 小雨 暴雨 大雪 霜冻 冰雹 大风 雷雨 连阴雨 寒潮 酷暑 干旱 风沙".split(),
    "side": "东边 南边 西边 北边 东南角 西北角 尽头".split(),
}

THEMES = """\
{place}的集市设在老街{side}，从{year}年起就没有挪过地方。
每逢{month}，四邻八乡的人都挑着{goods}到{place}来赶集。
天气好的时候，街上能摆出{number}个摊位，卖{goods}的最多。
来得最早的总是那位{role}，车上装着{goods}，手里提着[灯笼|水壶|板凳|干粮|算盘]。
{place}的人买{goods}喜欢还价，却很少空着手回家。
遇上{weather}，{role}就把{goods}搬到屋檐下接着卖。
{year}年，{role}带头在{tree}旁边搭起了一排棚子。
到了[中午|傍晚|掌灯时分]，{place}的街面上只剩下几只{bird}。
{month}还没卖完的{goods}，多半便宜让给了{role}。

{place}外面有一条小河，{month}里水流[很缓|很急|清得见底]。
沿着一行{tree}往下游走，不多久就到了{place}。
{year}年河水漫过{side}的草滩，冲走了{role}家的篱笆。
旧渡口离石桥有{number}步远，{month}里还有人从那儿过河。
从前货船把{place}的{goods}运出去，再把{goods}带回来。
浅滩上常年住着{number}只{bird}，见了人也不躲。
每次{weather}过后，{role}都要去{side}看一看[水闸|河堤|桥墩]。
{place}的孩子还不识字，就先学会了[游泳|划船|摸鱼|打水漂|钓虾]。
{month}清出来的河泥，都被挑进了{place}的菜园。

{place}的果园在山坡{side}，一层一层排到半山腰。
{place}种果树的历史，可以追溯到{year}年。
园子外围的{tree}替{number}棵幼苗挡住了山风。
剪枝要等到{month}，那时{weather}已经过去，{role}也有空来帮忙。
收成最好的一年装满了{number}只箩筐，只好向{role}借仓房。
{place}的{bird}不怕草人，专挑熟透的果子吃。
最老的那棵树是一位{role}在{year}年栽下的，紧挨着一株{tree}。
在{place}帮人摘果子，工钱有时还用{goods}来抵。
经过{year}年那场{weather}，大家都照{role}的办法给树干裹上稻草。

{place}的书屋只有两间房，就在{role}家的楼上。
{year}年，一位年老的{role}把自己的藏书送给了{place}。
架上有{number}册讲[农事|山水|医药|航海|烹饪]的书，封面大多已经褪色。
靠{side}的窗子正对着一棵{tree}，{role}最爱坐在那里。
碰到{weather}的日子，{place}的书屋里便找不到空位。
有本讲{bird}的书在{year}年借出，直到去年{month}才还回来。
{place}的旧[地图|书信|画稿]平放在木箱里，每年{month}拿出来晒一次。
{role}常在{month}的夜里修补书脊，顺便同人聊聊{goods}的行情。
在{place}，从来没有人因为读得慢而被[催促|取笑|责怪]。

出了{place}，山路拐两个弯才到{side}的垭口。
{month}从{place}上山的人，最好带上[外衣|清水|手杖|干粮|斗笠]。
小路穿过一片{tree}，再登{number}级石阶就平坦了。
半山的凉亭是{role}在{year}年修的，{side}留着一条石凳。
一有{weather}，{place}通往山外的路就冷清下来。
运{goods}的骡队过去常在山顶歇脚，向一位{role}讨[热茶|井水|米汤|豆浆|凉茶]喝。
站在高处能数出{number}块梯田，还能看见成群的{bird}。
回{place}的近路比较陡，途中有一座存放{goods}的旧仓库。
被{weather}毁坏的路面，每年{month}由{role}领着大家填平。

{place}的点心铺[天不亮|鸡叫头遍|街上还没有人]就生起了炉火。
都说{place}的烧饼好吃，是因为炉子里烧的是{tree}的枝条。
和面的木盆是{role}在{year}年送的，一直摆在灶台{side}。
{month}过节之前，铺子一天要做{number}个[包子|月饼|米糕|麻团|酥饼]。
{weather}的时候生意清淡，{role}便拿{goods}来换早点。
院子里的碎屑把{place}的{bird}喂得圆滚滚的。
有个学徒只顾同{role}说话，一连烤糊了{number}块饼。
{year}年闹{weather}，{role}在铺子里借住了好几夜。
路过{place}的客人尝过一回，到了{month}往往还会再来。

{place}的学堂建于{year}年，墙是用[青砖|山石|黄土]砌的。
每天早上，{role}敲响铜钟，{place}的孩子们就开始念书。
这些年来，有{number}个学生在门前的{tree}下背过课文。
到了{month}，年纪大些的孩子跟着{role}去野外画{bird}。
{year}年添置的[风琴|火炉|挂钟|书柜|黑板]，如今还在教室{side}。
算术课总拿{goods}举例，因为{place}的孩子人人都熟悉。
赶上{weather}不能出门，{role}就来讲{bird}的故事。
{place}学堂里的那棵{tree}，被孩子们当成了[城楼|大船|将军]。
毕业的人每年{month}聚一次，最多的一回来了{number}位。

{place}的磨坊坐落在山谷{side}，老远就能听见水声。
自从{year}年翻修以后，{place}的磨坊几乎没有变过样。
水轮藏在{tree}的阴影里，一个时辰大约转{number}圈。
{role}每到{month}就来给木轴上油，再去{side}[听听有没有杂音|查看水槽|紧一紧绳索]。
阁楼上曾经堆过{number}只口袋，里面多半是{goods}。
在{place}磨坊做窝的{bird}，翅膀上总沾着一层白粉。
{year}年的{weather}弄坏了{side}的水槽，磨坊停了整整一个月。
{place}的农户一边排队，一边议论{goods}的价钱。
磨坊{side}池塘里的[水草|淤泥|枯枝]，照例由{role}在{month}清理。

退潮以后，{place}的渔船都[斜靠|停歇|搁浅]在沙滩上。
行船的人望见{side}那几棵{tree}，就知道{place}快到了。
海堤长{number}丈，上一次加高是在{year}年。
{month}运来的{goods}，要由{role}过目才能上岸。
每逢{weather}，{place}的码头上都会挂起一盏灯。
货棚顶上歇着{number}只{bird}，门一响便一齐飞走。
渔网晾在{side}的{tree}之间，由一位当过{role}的老人修补。
整个{month}，{place}的渡船都是[坐满了|涨潮了|天亮了]才开。
{year}年漂来一箱{goods}，{role}始终没有找到失主。

每年{month}，{place}都要在[河滩|晒场|戏台前]办一场庙会。
{place}的庙会始于{year}年，起初只是为了交换{goods}。
棚子沿着{side}一路搭开，中间挂着{number}盏彩灯。
{role}负责评比各家的{goods}，神情[十分严肃|颇为得意|有些为难|格外专注|不慌不忙]。
从{place}{side}请来的锣鼓队，一直敲到半夜才散。
就连{year}年的{weather}，也没能拦住{role}登台唱戏。
[拔河|赛船|猜谜|下棋|对歌]的奖品是一担{goods}，上回被{role}赢走了。
最近一次来了{number}位客人，大多是[步行|坐船|赶车|骑驴|翻山]来的。
第二天清早，{place}又安静下来，只有{bird}在空地上找食。

{place}后山长满了{tree}，树下尽是[蕨草|野花|青苔]。
从{year}年起，{place}一直有人专门看守山林。
每到{month}，空地上都要补种{number}棵树苗。
{role}可以进山捡{tree}的枯枝，回头送些{goods}作为答谢。
{weather}过后，{place}的林间小道上有一股[松脂|泥土|落叶]的气味。
有一棵空心的{tree}，据说已经活了{number}年。
林子{side}的炭窑在{year}年熄了火，烧炭的人改行做了{role}。
在{place}的林子里静坐片刻，就能听到{bird}的叫声。
[野鹿|野兔|山猪]常在{month}闯进{side}的菜地，让{role}十分头疼。

{place}的客栈开在大路{side}，{month}里住客最多。
{year}年驿道改了线，{place}的客栈从此清静了许多。
门口的{tree}下有一张石桌，陪着店家过了{number}个年头。
{role}总坐在角落里，说起{goods}和{bird}来头头是道。
因为{weather}困在{place}的旅客，都能分到一碗[热汤|姜茶|白粥]。
楼梯口那幅{bird}图，是一位{role}在{year}年留下抵房钱的。
地窖里放得下{number}只坛子，到了{month}依然很干爽。
夜深以后，{place}的客人从{goods}一直聊到[年景|鬼怪|远方的亲戚]。
马棚里如今堆着{goods}，{role}说好{month}就来取。"""
