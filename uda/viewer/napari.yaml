name: uda
display_name: uda
contributions:
  commands:
    - {id: uda.find_nuclei, title: Find nuclei, python_name: "uda.viewer.widgets:find_nuclei"}
    - {id: uda.save_corrections, title: Save corrections, python_name: "uda.viewer.widgets:save_corrections"}
  widgets:
    - {command: uda.find_nuclei, display_name: Find nuclei}
    - {command: uda.save_corrections, display_name: Save corrections}
