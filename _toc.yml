format: jb-book
root: book/intro
parts:
  - caption: The paper
    chapters:
      - file: notebooks/01_masks
      - file: notebooks/02_world
      - file: notebooks/14_from_scratch
      - file: notebooks/03_training
      - file: notebooks/04_questions
      - file: notebooks/05_distributions
      - file: notebooks/06_sweep
  - caption: Planning
    chapters:
      - file: notebooks/07_planning
      - file: notebooks/08_learned_planning
      - file: notebooks/15_luck
  - caption: Past the paper
    chapters:
      - file: notebooks/09_audit
      - file: book/playground
  - caption: Past DoorKey
    chapters:
      - file: notebooks/10_your_data
      - file: notebooks/12_people
      - file: notebooks/13_maze
  - caption: Reference
    chapters:
      - file: book/differences
      - file: notebooks/11_reproducing
      - file: book/limits
      - file: book/glossary
      - file: book/api
      - file: book/bibliography
