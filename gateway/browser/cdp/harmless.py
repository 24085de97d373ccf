"""The commands that stay inside one browser, whatever their parameters.

One that names a file, an address or a proxy belongs in `filter.py`. One in neither is refused.
"""

_BY_DOMAIN = {
    "Accessibility": """
        disable enable getAXNodeAndAncestors getChildAXNodes getFullAXTree getPartialAXTree
        getRootAXNode queryAXTree
    """,
    "Animation": """
        disable enable getCurrentTime getPlaybackRate releaseAnimations resolveAnimation
        seekAnimations setPaused setPlaybackRate setTiming
    """,
    "Audits": "checkFormsIssues disable enable getEncodedResponse",
    "Browser": """
        cancelDownload getVersion getWindowBounds getWindowForTarget grantPermissions
        resetPermissions setContentsSize setPermission setWindowBounds
    """,
    "CSS": """
        addRule collectClassNames createStyleSheet disable enable forcePositionTryOption
        forcePseudoState forceStartingStyle getAnimatedStylesForNode getBackgroundColors
        getComputedStyleForNode getEnvironmentVariables getInlineStylesForNode getLayersForNode
        getLocationForSelector getLonghandProperties getMatchedStylesForNode getMediaQueries
        getPlatformFontsForNode getStyleSheetText resolveValues setContainerQueryConditionText
        setContainerQueryText setEffectivePropertyValueForNode setKeyframeKey setLocalFontsEnabled
        setMediaText setNavigationText setPropertyRulePropertyName setRuleSelector setScopeText
        setStyleSheetText setStyleTexts setSupportsText startRuleUsageTracking stopRuleUsageTracking
        takeComputedStyleUpdates takeCoverageDelta trackComputedStyleUpdates
        trackComputedStyleUpdatesForNode
    """,
    "CacheStorage": """
        deleteCache deleteEntry requestCacheNames requestCachedResponse requestEntries
    """,
    "Console": "clearMessages disable enable",
    "DOM": """
        clearTextMarkers collectClassNamesFromSubtree copyTo describeNode disable
        discardSearchResults enable focus forceShowInterest forceShowPopover getAnchorElement
        getAttributes getBoxModel getContainerForNode getContentQuads getDetachedDomNodes
        getDocument getElementByRelation getFlattenedDocument getFrameOwner
        getImplicitAnchorCandidates getNodeForLocation getNodeStackTraces getNodesForSubtreeByStyle
        getOuterHTML getQueryingDescendantsForContainer getRelayoutBoundary getSearchResults
        getTopLayerElements hideHighlight highlightNode highlightRect markUndoableState moveTo
        performSearch pushNodeByPathToFrontend pushNodesByBackendIdsToFrontend querySelector
        querySelectorAll redo removeAttribute removeNode requestChildNodes requestNode resolveNode
        scrollIntoViewIfNeeded setAttributeValue setAttributesAsText setInspectedNode setNodeName
        setNodeStackTracesEnabled setNodeValue setOuterHTML setTextMarker undo
    """,
    "DOMDebugger": """
        getEventListeners removeDOMBreakpoint removeEventListenerBreakpoint
        removeInstrumentationBreakpoint removeXHRBreakpoint setBreakOnCSPViolation setDOMBreakpoint
        setEventListenerBreakpoint setInstrumentationBreakpoint setXHRBreakpoint
    """,
    "DOMSnapshot": "captureSnapshot disable enable getSnapshot",
    "DOMStorage": "clear disable enable getDOMStorageItems removeDOMStorageItem setDOMStorageItem",
    "Debugger": """
        continueToLocation disable disassembleWasmModule enable evaluateOnCallFrame
        getPossibleBreakpoints getScopeChain getScriptSource getStackTrace getWasmBytecode
        nextWasmDisassemblyChunk pause pauseOnAsyncCall removeBreakpoint restartFrame resume
        searchInContent setAsyncCallStackDepth setBlackboxExecutionContexts setBlackboxPatterns
        setBlackboxedRanges setBreakpoint setBreakpointByUrl setBreakpointOnFunctionCall
        setBreakpointsActive setInstrumentationBreakpoint setPauseOnExceptions setReturnValue
        setScriptSource setSkipAllPauses setVariableValue stepInto stepOut stepOver
    """,
    "DeviceOrientation": "clearDeviceOrientationOverride setDeviceOrientationOverride",
    "Emulation": """
        canEmulate clearDeviceMetricsOverride clearDevicePostureOverride
        clearDisplayFeaturesOverride clearGeolocationOverride clearIdleOverride
        getOverriddenSensorInformation getScreenInfos resetPageScaleFactor setAutoDarkModeOverride
        setCPUPerformanceOverride setCPUThrottlingRate setDataSaverOverride
        setDefaultBackgroundColorOverride setDeviceMetricsOverride setDevicePostureOverride
        setDisabledImageTypes setDisplayFeaturesOverride setDocumentCookieDisabled
        setEmitTouchEventsForMouse setEmulatedMedia setEmulatedOSTextScale
        setEmulatedVisionDeficiency setFocusEmulationEnabled setGeolocationOverride
        setHardwareConcurrencyOverride setIdleOverride setLocaleOverride setNavigatorOverrides
        setPageScaleFactor setPressureSourceOverrideEnabled setPressureStateOverride
        setSafeAreaInsetsOverride setScriptExecutionDisabled setScrollbarsHidden
        setSensorOverrideEnabled setSensorOverrideReadings setSmallViewportHeightDifferenceOverride
        setTimezoneOverride setTouchEmulationEnabled setUserAgentOverride setVirtualTimePolicy
        setVisibleSize
    """,
    "Fetch": """
        continueResponse continueWithAuth disable enable failRequest fulfillRequest getResponseBody
        takeResponseBodyAsStream
    """,
    "HeapProfiler": """
        addInspectedHeapObject collectGarbage disable enable getHeapObjectId getObjectByHeapObjectId
        getSamplingProfile startSampling startTrackingHeapObjects stopSampling
        stopTrackingHeapObjects takeHeapSnapshot
    """,
    "IO": "close read resolveBlob",
    "IndexedDB": """
        clearObjectStore deleteDatabase deleteObjectStoreEntries disable enable getMetadata
        requestData requestDatabase requestDatabaseNames
    """,
    "Input": """
        cancelDragging dispatchMouseEvent dispatchTouchEvent emulateTouchFromMouseEvent
        imeSetComposition insertText setIgnoreInputEvents setInterceptDrags synthesizePinchGesture
        synthesizeScrollGesture synthesizeTapGesture
    """,
    "Inspector": "disable enable",
    "Log": "clear disable enable startViolationsReport stopViolationsReport",
    "Network": """
        canClearBrowserCache canClearBrowserCookies canEmulateNetworkConditions clearBrowserCache
        clearBrowserCookies configureDurableMessages deleteCookies disable emulateNetworkConditions
        emulateNetworkConditionsByRule enable enableReportingApi fetchSchemefulSite getAllCookies
        getCertificate getCookies getRequestPostData getResponseBody getSecurityIsolationStatus
        overrideNetworkState replayXHR searchInResponseBody setAttachDebugStack setBlockedURLs
        setBypassServiceWorker setCacheDisabled setCookie setCookieControls setCookies
        setExtraHTTPHeaders setUserAgentOverride streamResourceContent
    """,
    "Overlay": """
        disable enable getGridHighlightObjectsForTest getHighlightObjectForTest
        getSourceOrderHighlightObjectForTest hideHighlight highlightFrame highlightNode
        highlightQuad highlightRect highlightSourceOrder setInspectMode setPausedInDebuggerMessage
        setShowAdHighlights setShowContainerQueryOverlays setShowDebugBorders setShowDisplayCutout
        setShowFPSCounter setShowFlexOverlays setShowGridOverlays setShowHinge setShowHitTestBorders
        setShowInspectedElementAnchor setShowIsolatedElements setShowLayoutShiftRegions
        setShowPaintRects setShowScrollBottleneckRects setShowScrollSnapOverlays
        setShowViewportSizeOnResize setShowWebVitals setShowWindowControlsOverlay
    """,
    "Page": """
        addScriptToEvaluateOnLoad addScriptToEvaluateOnNewDocument bringToFront captureScreenshot
        captureSnapshot clearCompilationCache clearDeviceMetricsOverride
        clearDeviceOrientationOverride clearGeolocationOverride close crash createIsolatedWorld
        deleteCookie disable enable generateTestReport getAdScriptAncestry getAnnotatedPageContent
        getAppId getAppManifest getFrameTree getInstallabilityErrors getLayoutMetrics
        getManifestIcons getNavigationHistory getOriginTrials getPermissionsPolicyState
        getResourceContent getResourceTree handleJavaScriptDialog navigateToHistoryEntry printToPDF
        reload removeScriptToEvaluateOnLoad removeScriptToEvaluateOnNewDocument
        resetNavigationHistory screencastFrameAck searchInResource setAdBlockingEnabled setBypassCSP
        setDeviceMetricsOverride setDeviceOrientationOverride setDocumentContent setFontFamilies
        setFontSizes setGeolocationOverride setInputVisualization setInterceptFileChooserDialog
        setLifecycleEventsEnabled setPrerenderingAllowed setTouchEmulationEnabled
        setWebLifecycleState startScreencast stopLoading stopScreencast waitForDebugger
    """,
    "Performance": "disable enable getMetrics setTimeDomain",
    "PerformanceTimeline": "enable",
    "Profiler": """
        disable enable getBestEffortCoverage setSamplingInterval start startPreciseCoverage stop
        stopPreciseCoverage takePreciseCoverage
    """,
    "Runtime": """
        addBinding awaitPromise callFunctionOn compileScript disable discardConsoleEntries enable
        evaluate getExceptionDetails getHeapUsage getIsolateId getProperties globalLexicalScopeNames
        queryObjects releaseObject releaseObjectGroup removeBinding runIfWaitingForDebugger
        runScript setAsyncCallStackDepth setCustomObjectFormatterEnabled
        setMaxCallStackSizeToCapture terminateExecution
    """,
    "Security": "disable enable",
    "ServiceWorker": """
        deliverPushMessage disable dispatchPeriodicSyncEvent dispatchSyncEvent enable
        setForceUpdateOnPageLoad skipWaiting startWorker stopAllWorkers stopWorker unregister
        updateRegistration
    """,
    "Storage": """
        clearCookies clearDataForOrigin clearDataForStorageKey getCookies getStorageKey
        getStorageKeyForFrame getUsageAndQuota setCookies
    """,
    "Target": """
        activateTarget attachToBrowserTarget closeTarget detachFromTarget disposeBrowserContext
        getBrowserContexts getTargetInfo getTargets setDiscoverTargets
    """,
    "WebAuthn": """
        addCredential addVirtualAuthenticator clearCredentials disable enable getCredential
        getCredentials removeCredential removeVirtualAuthenticator setAutomaticPresenceSimulation
        setCredentialProperties setResponseOverrideBits setUserVerified
    """,
    "WebMCP": "cancelInvocation disable enable invokeTool",
}
HARMLESS = frozenset(
    f"{domain}.{name}" for domain, names in _BY_DOMAIN.items() for name in names.split()
)
