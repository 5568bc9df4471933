"""English sentence patterns: a gazetteer of places that do not exist."""

# ruff: noqa: E501, SIM905

SPACE = " "

_HEADS = (
    "Alder Amber Barrow Bram Briar Cald Cinder Clover Crane Dun Elder Ember Fallow Fen Finch Gorse "
    "Hallow Haw Hazel Heron Kestrel Lark Linden Mallow Marl Nether Otter Pember Quill Raven Rook "
    "Rowan Rush Sedge Sorrel Tansy Teal Thistle Umber Wether Willow Wren Yarrow"
).split()
_TAILS = (
    "bank beck bourne bridge brook bury cliff combe cote croft dale field fold gate ham haven holt "
    "hurst leigh marsh mead mere moor mouth ness pool ridge shaw stead stoke stow thorpe ton vale "
    "wick wood worth"
).split()

WORDS = {
    "place": [_HEADS[n % 43] + _TAILS[n * 10 % 37] for n in range(43 * 37)],
    "role": (
        "baker beekeeper blacksmith bookbinder carpenter carter cobbler cooper ferryman gardener "
        "glazier grocer mason midwife miller potter saddler schoolteacher shepherd "
        "surveyor tailor tanner weaver"
    ).split(),
    "month": (
        "January February March April June July August September October November December"
    ).split(),
    "tree": (
        "alder ash beech birch cedar chestnut elm hawthorn hazel holly larch lime maple oak pine "
        "poplar willow"
    ).split(),
    "bird": (
        "crows curlews finches geese gulls herons jackdaws lapwings larks owls plovers rooks "
        "sparrows starlings swallows swifts thrushes wagtails wrens"
    ).split(),
    "goods": (
        "apples barley bricks butter candles cheese cider coal flax flour honey hops leather linen "
        "malt nails oats onions paper pears rope salt slate soap tiles timber turnips wheat wool"
    ).split(),
    "weather": (
        "drizzle,fog,frost,hail,heavy rain,high wind,low cloud,mist,sleet,snow,thunder,"
        "steady rain,bitter cold"
    ).split(","),
    "side": "northern eastern southern western upper lower far".split(),
}

THEMES = """\
The market at {place} has stood on the {side} side of the square since {year}.
Traders have brought {goods} to {place} for [generations|centuries|as long as anyone recalls].
On a [busy|fine|dry] morning in {month} there may be {number} people between the stalls.
The {role} is usually first to arrive, with a cart of {goods} and [a lantern|a dog|a flask of tea|a stool|an umbrella].
Buyers in {place} [haggle|grumble|linger] over the {goods} but seldom leave with nothing.
When {weather} keeps the crowds at home, the {role} sells {goods} from a doorway instead.
A roof on {tree} posts was added in {year}, largely because the {role} kept asking for one.
By [noon|dusk|early afternoon] the square at {place} is left to the {bird}.
Any {goods} left unsold in {month} will go to the {role} for very little.

The river below {place} runs [slow and brown|clear and shallow|cold and quick] for most of {month}.
A line of {tree} trees follows the stream all the way down to {place}.
In {year} the water rose over the {side} meadow and carried off the {role}'s fence.
The old ford lies {number} paces from the bridge and is [hard|unwise|pleasant] to cross in {month}.
Barges once took {goods} downstream from {place} and came back loaded with {goods}.
Anglers on the {side} bank share the shallows with some {number} {bird}.
After a week of {weather}, the {role} [walks|rides|hurries] out to look at the sluice on the {side} channel.
Children in {place} learn to [swim|row|skim stones|fish|build dams] there long before they can spell.
The mud left behind in {month} is spread on the gardens of {place}.

The orchards of {place} climb the {side} slope in [neat|uneven|narrow] rows.
Fruit has been grown behind the walls at {place} since about {year}.
A hedge of {tree} shelters {number} young trees from the worst of the weather.
Pruning starts in {month}, when the {role} can be spared from other work and the {weather} has passed.
One [good|warm|lucky] season filled {number} baskets, and the {role} had to borrow a barn.
Nets do little to keep the {bird} of {place} away from the [cherries|plums|currants].
The oldest tree, planted by a {role} in {year}, now leans on a prop of {tree}.
Pickers in {place} are still paid partly in {goods}.
Fallen fruit is left for the [pigs|wasps|ponies], as the {role} advised after the {weather} of {year}.

The library in {place} occupies two rooms above the {role}'s shop.
A retired {role} gave {place} its first shelf of books in {year}.
It holds {number} volumes on [travel|farming|natural history|sailing|cookery], most of them bound in [green|brown|faded red] cloth.
Readers prefer the {tree} table by the {side} window, where the {role} used to sit.
On days of {weather} every chair in the {place} reading room is taken.
A book about {bird}, borrowed in {year}, came back last {month} with a note of apology.
The [maps|letters|sketches] of old {place} are kept flat in a chest of {tree}.
Each {month} the {role} spends an evening mending spines and talking about {goods}.
Nobody in {place} has ever been [fined|scolded|turned away] for reading too slowly.

The road out of {place} bends twice before it reaches the {side} ridge.
Walkers leaving {place} in {month} are advised to carry [a coat|water|a stick|some bread|dry socks].
The path rises {number} feet through a wood of {tree} and then levels out.
A stone bench, put up by the {role} in {year}, faces the {side} hills.
In {weather} the chimneys of {place} vanish within a few minutes.
Wagons of {goods} used to rest at the top, where a {role} sold [soup|ale|hot pies|milk|gingerbread].
From the summit a [patient|careful|sharp-eyed] visitor can count {number} fields and a good many {bird}.
The way back to {place} is [steeper|muddier|shorter] and passes a ruined store for {goods}.
Ruts left by the {weather} are filled with gravel every {month} by the {role}.

The bakery at {place} lights its oven [well before dawn|while the street is dark|before the first cart passes].
People in {place} say that their bread owes its taste to {tree} firewood.
The dough rests overnight in a trough of {tree} that a {role} made in {year}.
Before the {month} holiday the shop turns out {number} [buns|loaves|seed cakes] in a day.
The {role} calls early and pays in {goods} whenever {weather} has made trade slow.
Crumbs swept into the yard have made the {bird} of {place} [bold|fat|punctual].
An apprentice once burned {number} [rolls|tarts|biscuits] while chatting with the {role}.
During the {weather} of {year}, the {role} slept beside the warm bricks.
Visitors to {place} tend to buy [one loaf|a small pie|a single bun] and return for more in {month}.

The school at {place} was built in {year} from [grey stone|red brick|whatever the quarry could spare].
Lessons in {place} begin when the {role} rings a [cracked|borrowed|small brass] bell.
Over the years {number} pupils have carved their initials into the {tree} desks.
In {month} the older class goes out with the {role} to draw {bird}.
A [globe|stove|piano|clock|bookcase] bought in {year} still stands against the {side} wall.
Sums are taught with examples about {goods}, which every child in {place} understands.
When there is {weather}, games move indoors and the {role} tells stories about {bird}.
The {tree} in the {place} schoolyard serves as [a goalpost|a castle|a ship].
Former pupils meet each {month}, and {number} of them once came to [sing|dance|paint the hall].

The mill at {place} stands where the valley narrows on its {side} side.
Little has changed in the mill at {place} since the repairs of {year}.
Its wheel, framed in {tree}, turns about {number} times in an hour.
A {role} [greases|inspects|cleans|oils] the gears each {month} and listens for any new [rattle|knock|squeak].
The loft once held {number} sacks, along with a quantity of {goods}.
Dust settles on everything, including the {bird} that nest under the {place} mill roof.
Work stopped for a month in {year}, after {weather} damaged the {side} gate.
Farmers waiting their turn at {place} exchange [news|advice|complaints] about the price of {goods}.
The pond on the {side} side is cleared of [weed|silt|branches] by the {role}, usually late in {month}.

The harbour at {place} dries out at low tide, leaving the boats [tilted|stranded|asleep] on the sand.
Sailors know {place} by a clump of {tree} on the {side} headland.
The sea wall runs for {number} yards and was last raised in {year}.
Cargoes of {goods} are landed in {month} under the eye of the {role}.
In {weather} a lamp is hung at the end of the {place} pier.
Some {number} {bird} roost on the sheds and rise together when a door bangs.
Nets are dried on poles of {tree} and mended by a former {role} from the {side} lane.
The ferry from {place} leaves [when it is full|on the turn of the tide|a little late] all through {month}.
A crate of {goods} washed ashore in {year}, and the {role} never found its owner.

Every {month} the people of {place} hold a fair on the [common|green|water meadow].
The fair at {place} began in {year} as a place to trade {goods}.
Tents go up along the {side} hedge, and {number} [lanterns|flags|ribbons] are strung between them.
The {role} judges the {goods} with [great|exaggerated|weary|admirable|unusual] seriousness.
A band from the {side} end of {place} plays until the fiddler tires.
Not even the {weather} of {year} could stop the {role} from dancing.
The prize for the [sack race|tug of war|ploughing match|long jump|best marrow|finest hen|spelling bee|hill race] is a cup of polished {tree}, held at present by the {role}.
Last time {number} visitors came, most of them [on foot|by cart|by bicycle|across the fields|by boat].
Next morning only [flattened grass|a lost hat|a smell of smoke] and a few {bird} remain to show that {place} had a holiday.

The woods above {place} are mostly {tree}, with [ferns|brambles|bluebells] underneath.
A forester has watched over the trees at {place} since {year}.
Each {month} about {number} saplings are set out in the clearings.
The {role} may gather fallen {tree} in return for a share of {goods}.
After {weather} the tracks around {place} smell of [moss|resin|wet bark].
One hollow {tree} is thought to be {number} years old.
Charcoal was burned on the {side} edge until {year}, when the last burner became a {role}.
Anyone who sits still near {place} will soon hear {bird} overhead.
[Deer|Hares|Badgers] come down in {month} to the {side} gardens, to the despair of the {role}.

A workshop in {place} makes [chairs|barrels|ladders|gates|cart wheels] from local {tree}.
The {role} of {place} works in a low shed with the door always open.
Planks of {tree} are stacked to dry for {number} days before anyone cuts them.
The tools hang in the order chosen by a {role} in {year}, and the {tree} handles have worn smooth.
Orders slow down in {month}, which leaves {place} time for [repairs|sharpening|gossip].
Shavings are given to the {role}, who packs {goods} in them for the {month} trade.
A single [cupboard|dresser|staircase] took {number} hours and was delivered in {weather}.
Apprentices in {place} spend their first {month} doing nothing but [sweeping|sanding|watching].
The sign outside shows a pair of {bird} and has not been painted since the {weather} of {year}.

The weather in {place} has been noted in a diary since {year}.
A {role} in {place} looks at the sky each morning and writes down what it is doing.
The pages tell of {number} days of {weather}, few of them welcome.
Low-flying {bird} are taken in {place} as a sign of {weather}.
The [wettest|coldest|calmest] {month} of all came in {year} and spoiled the {goods}.
A vane on the {side} barn sticks whenever there is {weather}, so the {role} gives it a [push|knock|drop of oil].
Neighbours in {place} consult the diary before [cutting hay|washing blankets|fixing a wedding] in {month}.
Its forecasts have been right {number} times, according to the {role}.
The earliest notebook smells of {goods} and has a pressed {tree} leaf from {year} inside.

The inn at {place} faces the {side} road and keeps a fire going until {month}.
Coaches stopped at {place} until {year}, and the inn has been quieter since.
Its beams are {tree}, darkened by {number} winters of smoke.
The {role} has a corner seat and firm opinions about {goods} and {bird}.
Guests held up in {place} by {weather} are given [soup|a blanket|the attic room].
A painting of {bird} over the stairs settled a {role}'s bill in {year}.
The cellar has room for {number} [bottles|jars|flagons] and stays cool even in {month}.
On market nights the talk in {place} turns from {goods} to [politics|ghosts|horses].
The stables now shelter a stock of {goods} that the {role} means to collect in {month}."""
