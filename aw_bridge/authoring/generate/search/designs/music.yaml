topic: a country's record industry
tables:
  - singular: town
    plural: towns
    share: 1
    names: ["{word}", "Upper {word}", "{word} Cross"]
    columns:
      - label: population
        between: [4000, 640000]
        sentences: ["{it} has a population of {value}.", "{value} people live in {it}."]
      - label: charter year
        between: [1100, 1880]
        sentences: ["{it} got its charter in {value}.", "The charter of {it} dates from {value}."]
      - label: number of venues
        between: [2, 95]
        sentences: ["{it} has {value} venues.", "There are {value} venues in {it}."]
  - singular: label
    plural: labels
    share: 2
    names: ["{word} Records", "{word} Sound"]
    columns:
      - label: head office
        link: town
        sentences: ["{it} has its head office in {value}.", "The head office of {it} is in {value}."]
      - label: founding year
        between: [1921, 1979]
        sentences: ["{it} was founded in {value}.", "{it} has been in business since {value}."]
      - label: catalogue size
        between: [40, 5200]
        sentences: ["The catalogue of {it} has {value} titles.", "{it} lists {value} titles in its catalogue."]
  - singular: band
    plural: bands
    share: 6
    names: ["{word} Quartet", "{word} Collective", "{word} Brothers"]
    columns:
      - label: home town
        link: town
        sentences: ["{it} comes from {value}.", "The home town of {it} is {value}."]
      - label: label
        link: label
        sentences: ["{it} is signed to {value}.", "The label of {it} is {value}."]
      - label: formation year
        between: [1960, 1994]
        sentences: ["{it} was formed in {value}.", "{it} first played together in {value}."]
      - label: genre
        choices: [folk, swing, polka, soul, techno, blues, punk, tango, reggae, ambient, gospel, ska]
        sentences: ["{it} plays {value}.", "The genre of {it} is {value}."]
  - singular: album
    plural: albums
    share: 20
    names: ["{word} Nights", "Songs for {word}", "{word} Revisited"]
    columns:
      - label: performer
        link: band
        sentences: ["{it} was recorded by {value}.", "The performer of {it} is {value}."]
      - label: release year
        between: [1995, 2018]
        sentences: ["{it} was released in {value}.", "{it} came out in {value}."]
      - label: running time
        between: [24, 118]
        sentences: ["{it} runs for {value} minutes.", "The running time of {it} is {value} minutes."]
      - label: sales figure
        between: [800, 940000]
        sentences: ["{it} has sold {value} copies.", "Sales of {it} stand at {value} copies."]
