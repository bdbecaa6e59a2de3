topic: the flora of an archipelago
tables:
  - singular: island
    plural: islands
    share: 1
    names: ["{word} Island", "Great {word}", "{word} Atoll"]
    columns:
      - label: area
        between: [3, 7400]
        sentences: ["{it} has an area of {value} square kilometres.", "{it} covers {value} square kilometres."]
      - label: rainfall
        between: [180, 5200]
        sentences: ["The yearly rainfall on {it} is {value} millimetres.", "{it} gets {value} millimetres of rain a year."]
      - label: bedrock
        choices: [basalt, granite, limestone, coral, shale, gneiss, pumice, sandstone, chalk, schist]
        sentences: ["The bedrock of {it} is {value}.", "{it} rests on {value}."]
  - singular: botanist
    plural: botanists
    share: 3
    names: ["Ada {word}", "Ivo {word}", "Mira {word}", "Oren {word}"]
    columns:
      - label: birthplace
        link: island
        sentences: ["{it} was born on {value}.", "The birthplace of {it} is {value}."]
      - label: birth year
        between: [1840, 1880]
        sentences: ["{it} was born in the year {value}.", "The birth year of {it} is {value}."]
      - label: herbarium size
        between: [300, 48000]
        sentences: ["The herbarium of {it} holds {value} sheets.", "{it} left a herbarium of {value} sheets."]
      - label: number of expeditions
        between: [2, 60]
        sentences: ["{it} led {value} expeditions.", "{it} went on {value} expeditions."]
  - singular: plant
    plural: plants
    share: 15
    names: ["{word} Lily", "{word} Sage", "{word} Vetch", "{word} Poppy"]
    columns:
      - label: describer
        link: botanist
        sentences: ["{it} was first described by {value}.", "The describer of {it} is {value}."]
      - label: native island
        link: island
        sentences: ["{it} is native to {value}.", "The native island of {it} is {value}."]
      - label: height
        between: [4, 420]
        sentences: ["{it} grows to a height of {value} centimetres.", "{it} gets {value} centimetres tall."]
      - label: seed count
        between: [6, 2400]
        sentences: ["A pod of {it} holds {value} seeds.", "{it} sets {value} seeds in a pod."]
      - label: pollinator
        choices: [moths, beetles, bats, wasps, hoverflies, bumblebees, ants, sunbirds, geckos, midges]
        sentences: ["{it} is pollinated by {value}.", "The pollinators of {it} are {value}."]
