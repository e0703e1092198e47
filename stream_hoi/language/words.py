"""The classes of words that grammar cannot tell apart. Nouns are listed in the singular."""

from lemminflect import getAllLemmas

from stream_hoi import english
from stream_hoi.english import word_set


def name_set(text: str) -> frozenset[str]:
    """Names of several words, parted by commas."""
    return frozenset(text.split(","))


PEOPLE = english.PEOPLE | word_set(
    "nurse guard cook coach pilot judge doctor police staff host guide mother father parent clerk "
    "suspect volunteer officer cop vet intern tutor usher witness partner neighbor neighbour "
    "resident patient senior teen infant youth minor individual mum mom dad everyone thief"
)
"""Only a start, mostly of words that are verbs too: an unlisted subject is a person as well."""
ANIMALS = word_set(
    "animal pet dog puppy cat kitten bird horse cow sheep goat pig chicken duck goose deer bear "
    "fox wolf coyote raccoon squirrel rabbit rat mouse snake fish elephant zebra giraffe monkey "
    "lion tiger boar skunk possum opossum badger hedgehog pigeon crow pony donkey cattle moose "
    "elk hen rodent lamb calf bull owl parrot hamster turtle lizard spider insect bobcat cougar"
)
VEHICLES = word_set(
    "vehicle car van truck lorry bus bike bicycle motorcycle motorbike scooter forklift tractor "
    "train tram boat airplane plane taxi ambulance excavator crane bulldozer digger drone suv "
    "trailer helicopter moped"
)
ACTORS = ANIMALS | VEHICLES
SURFACES = word_set("floor ground grass lawn pavement sidewalk road street carpet snow ice air")
"""What is seen around a person, but has no box of its own."""
PLACES = word_set(
    "room kitchen bedroom bathroom hall hallway corridor lobby office garage garden yard backyard "
    "driveway porch patio doorstep entrance exit doorway aisle store shop warehouse site area zone "
    "lot park building house home property premises checkout reception ward dock bay playground "
    "basement lane perimeter school factory restroom stockroom station platform "
    "frame view scene background left right corner alley courtyard"
)
"""Parts of a scene, which a crop of the person does not show."""
FURNITURE = word_set("bed couch sofa chair bench")

GARMENTS = {
    "a coat": word_set("coat jacket parka raincoat blazer suit uniform overcoat"),
    "a shirt": word_set("shirt t-shirt tshirt top blouse jersey polo uniform scrubs"),
    "a sweater": word_set("sweater jumper hoodie sweatshirt cardigan"),
    "a dress": word_set("dress gown robe skirt"),
    "a vest": word_set("vest waistcoat hi-vis hi-viz"),
}
LEGWEAR = {
    "trousers": word_set("trousers pants jeans leggings"),
    "shorts": word_set("shorts"),
    "a skirt": word_set("skirt"),
}
HEADWEAR = {"a hat": word_set("hat cap beanie"), "a helmet": word_set("helmet hardhat")}
WORN = word_set(
    "mask facemask balaclava hood glove glasses sunglasses goggles shoe boot sneaker sandal sock "
    "slipper apron tie scarf harness belt seatbelt lanyard badge hairnet net headphones earmuffs "
    "earplug respirator visor shield overalls coveralls clothes clothing gear ppe protection "
    "pajamas pyjamas lifejacket costume watch equipment"
).union(*GARMENTS.values(), *LEGWEAR.values(), *HEADWEAR.values())
CARRIED = word_set("bag backpack handbag purse rucksack suitcase luggage box package parcel")
BODY = word_set(
    "hand arm head face hair tooth leg foot knee shoulder chest back mouth ear eye nose neck "
    "finger lap stomach side fist chin wrist waist"
)
MASS = word_set(
    "water coffee tea milk juice beer wine alcohol food bread rice soup fruit meat graffiti paint "
    "money cash mail trash rubbish garbage litter laundry luggage baggage clothing equipment gear "
    "furniture machinery merchandise medicine medication wood timber metal concrete cement sand "
    "snow grass hair paper paperwork music tv television soap fuel gas petrol smoke steam ppe "
    "protection scaffolding breakfast lunch dinner homework yoga tennis soccer golf chess cpr "
    "makeup jewelry jewellery stock debris ice oil something anything someone somebody anyone "
    "himself herself themselves itself hi-vis hi-viz fire help assistance"
)
THINGS = word_set(
    "door gate window fence wall roof tree branch leaf package parcel box bag bottle cup ball "
    "cart trolley basket shelf table ladder light lamp alarm flame machine computer phone screen "
    "camera pallet barrier object item product load rain wind shadow stove oven kettle pot pan tap "
    "faucet pipe sink toilet elevator lift conveyor robot knife gun weapon helmet stroller "
    "wheelchair drawer container fridge refrigerator freezer printer dryer washer heater shutter "
    "curtain sign traffic engine motor generator mower sprinkler bin can rock brick tool cable "
    "book laptop umbrella suitcase backpack it nothing everything thing delivery theft spill leak"
).union(SURFACES, PLACES, FURNITURE, MASS) - word_set("someone somebody anyone")
"""Known not to be a person."""

COLOURS = word_set(
    "black white grey gray red orange yellow green blue purple pink brown beige navy silver gold "
    "tan khaki maroon violet turquoise"
)
SHADES = word_set("dark light bright pale")
MATERIALS = word_set("cardboard plastic metal glass paper leather steel wooden")
AGE_SEX_ROLE = word_set(
    "old older elderly young younger little small teenage aged middle-aged senior male female "
    "adult medical new postal domestic"
)
LOOKS = word_set("bearded bald blond blonde tattooed")
WEARS = {
    "masked": "mask",
    "hooded": "hood",
    "uniformed": "uniform",
    "helmeted": "helmet",
    "gloved": "gloves",
}
LACKS = {
    "barefoot": "shoes",
    "bareheaded": "hat",
    "bare-headed": "hat",
    "hatless": "hat",
    "helmetless": "helmet",
    "maskless": "mask",
    "unmasked": "mask",
    "shirtless": "shirt",
}
COMPOUNDS = name_set(
    "hot dog,hard hat,remote control,orange juice,potted plant,mobile phone,cellular phone,"
    "high chair,front door,back door,light switch,light bulb,fishing rod,fishing pole,frying pan,"
    "shopping cart,shopping bag,shopping basket,shopping trolley,cutting board,chopping board,"
    "walking stick,walking frame,dining table,dining room,living room,waiting room,fitting room,"
    "washing machine,vending machine,sewing machine,watering can,parking meter,parking lot,"
    "loading dock,loading bay,swimming pool,sleeping bag,measuring tape,steering wheel,"
    "hearing protection,cleaning lady,building site,teddy bear,soft drink,video game,"
    "water bottle,smoke alarm,smoke detector,park bench,paint can"
)
"""Pairs that name one thing, though the first word could be an adjective or a verb."""
NOUNS_IN_ING = word_set("clothing building ceiling railing scaffolding awning bedding siding")

DETERMINERS = word_set("a an the his her their its my your our some another this these those any")
POSSESSIVES = word_set("his her their its")
PREPOSITIONS = english.PREPOSITIONS | word_set(
    "underneath beneath below above between among upon within alongside about after before"
)
NEARBY = name_set(
    "at,near,by,beside,next to,behind,in front of,outside,outside of,around,past,towards,toward,"
    "between,among,along,alongside,away from,close to,across"
)
PARTICLES = word_set("up down on off out over away in around back")
"""What can end a verb with no noun after it, as in `putting a helmet on`."""
LINKS = word_set("is are was were who that which been has have had currently ,")
INTRANSITIVE = word_set("fall sleep run walk stand sit lie kneel crouch collapse crawl jump cry")
HAVING = word_set("wear hold carry have use")
HANDLING = word_set("hold carry use wear push pull open close ride throw swing lift drop grab")
PLACING = word_set(
    "put place hide conceal stuff slip tuck insert drop throw pour load pack set stick stash"
)
MOSTLY_VERBS = word_set(
    "smoke water paint park load lift stock tap light sign cook fish guide pet train milk exit"
)
"""Listed as people, animals or things, yet verbs where they open `smoke cigarette`."""
_UNLISTED = {
    "VERB": word_set("text texts texting vape vapes vaping unbox unboxes unboxing"),
    "NOUN": word_set("remote mobile"),
}
STATES = {"asleep": "sleep", "fell": "fall", "seated": "sit", "sat": "sit"}


def is_in(word: str, nouns: frozenset[str]) -> bool:
    """Whether the word is one of the nouns, in the singular or the plural."""
    return bool(word) and (word in nouns or english.singular(word) in nouns)


def parts_of_speech(word: str) -> set[str]:
    """Empty for a word that the lexicon lacks."""
    return {*getAllLemmas(word), *(part for part, new in _UNLISTED.items() if word in new)}


def is_plural(word: str) -> bool:
    regular = word.endswith("s") and not word.endswith(("ss", "us", "is", "gas", "canvas"))
    return regular or word in word_set("people children men women teeth feet mice geese police")
