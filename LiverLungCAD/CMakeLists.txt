file(GLOB_RECURSE PANEL_SCRIPTS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  LiverLungCADUI/*.py
  )

slicerMacroBuildScriptedModule(
  NAME LiverLungCAD
  SCRIPTS LiverLungCAD.py ${PANEL_SCRIPTS}
  WITH_GENERIC_TESTS
  )

slicerMacroBuildScriptedModule(
  NAME LiverLungCADTraining
  SCRIPTS LiverLungCADTraining.py
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT LiverLungCAD.py)
  slicer_add_python_unittest(SCRIPT LiverLungCADTraining.py)
endif()
